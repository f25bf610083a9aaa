import sys

from neural_doom_env.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
