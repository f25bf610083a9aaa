#!/bin/sh
# The GPU tests, then the whole benchmark as JSON. Usage: tests/gpu.sh [FOLDER]
set -eu
python=${PYTHON:-python3}
out=${1:-runs}
mkdir -p "$out"

# Without this, every test would skip and the CPU would be timed in the GPU's name.
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "no CUDA GPU found")'

status=0
"$python" -m pytest tests/test_gpu.py || status=$?
"$python" -m neural_doom_env bench --full --device cuda --output torch --seconds 2 \
    --batch-sizes 1 16 128 512 1280 4096 --json >"$out/.partial-gpu.json"
mv "$out/.partial-gpu.json" "$out/gpu.json"
echo "The benchmark is in $out/gpu.json"
exit $status
