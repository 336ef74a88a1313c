#!/usr/bin/env bash
# Runs the pair kernels' tests under GCC's sanitizers, in a copy of the checkout, and on a GPU
# under compute-sanitizer where that is installed.
source "$(dirname "$0")/scratch.sh"
copy_checkout

tests=(-S -m pytest -q -x -s tests/counting/test_kernels.py tests/counting/test_properties.py)
export PYTHONPATH="$scratch:$libraries" ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1
export OPENBLAS_NUM_THREADS=1

# Only the builds that this processor runs, since each takes a minute to compile.
read -ra targets < <("$python" -S -c '
from distpairs.base.kernels import instruction_sets
print(*(f"pairs-{name}" for name in instruction_sets()))')

for pair in address,undefined,float-cast-overflow:asan thread:tsan; do
  flags="-g -fsanitize=${pair%:*} -fno-sanitize-recover=all"
  cmake -S . -B "build-${pair#*:}" -DCMAKE_C_FLAGS="$flags" >/dev/null
  cmake --build "build-${pair#*:}" -j 3 --target "${targets[@]}" >/dev/null
  echo "-fsanitize=${pair%:*}"
  # The thread sanitizer cannot map its memory where addresses are random.
  setarch -R env LD_PRELOAD="$(cc -print-file-name="lib${pair#*:}.so")" \
    "$python" "${tests[@]}" -k "cpu or any_array"
done

if command -v compute-sanitizer >/dev/null; then
  cd "$repository"
  for tool in memcheck racecheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 "$python" -m pytest -q -x tests/counting/test_kernels.py -k cuda
  done
fi
