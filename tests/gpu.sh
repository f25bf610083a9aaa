#!/bin/sh
# The GPU tests, then a short benchmark as JSON, straight from the checkout.
# Usage: [PYTHON=python3] [DEVICE=cpu] tests/gpu.sh [FOLDER]. DEVICE=cpu rehearses it with no GPU.
set -eu
python=${PYTHON:-python3}
mkdir -p "${1:-runs}"
out=$(cd "${1:-runs}" && pwd)
cd "$(dirname "$0")/.."
export NEURAL_DOOM_TEST_DEVICE="${DEVICE:-cuda}"

# The wheels of `make wheels` go into a folder of their own, and the machine stays as it is.
if [ -d wheels ] && ! "$python" -m pip show --quiet neural-doom 2>/dev/null; then
    packages=$(mktemp -d)
    trap 'rm -rf "$packages"' EXIT
    "$python" -m pip install --quiet --no-index --no-deps --target "$packages" wheels/*.whl
    export PYTHONPATH="$packages${PYTHONPATH:+:$PYTHONPATH}"
fi

name=gpu sizes="256 4096"
if [ "$NEURAL_DOOM_TEST_DEVICE" = cpu ]; then
    name=rehearsal sizes="1 16"
else
    "$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "no CUDA GPU found")'
fi

status=0
"$python" -m pytest -p no:cacheprovider tests/test_gpu.py || status=$?
# shellcheck disable=SC2086
"$python" -m neural_doom_env bench --output torch --device "$NEURAL_DOOM_TEST_DEVICE" --seconds 1 \
    --batch-sizes $sizes --json >"$out/.partial-$name.json"
mv "$out/.partial-$name.json" "$out/$name.json"
# shellcheck disable=SC2086
"$python" -m neural_doom_env bench --output torch --device "$NEURAL_DOOM_TEST_DEVICE" --seconds 1 \
    --scenario random_maps --maps 0:64 --batch-sizes $sizes --json >"$out/.partial-$name.json"
mv "$out/.partial-$name.json" "$out/$name-base.json"
echo "The benchmarks are in $out/$name.json and $out/$name-base.json"
exit $status
