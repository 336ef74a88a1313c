#!/usr/bin/env bash
# Runs the tests of the engine's and the sciences' C under GCC's sanitizers, in a copy of the
# checkout, and on a GPU under compute-sanitizer where that is installed.
source "$(dirname "$0")/scratch.sh"
copy_checkout

tests=(
  tests/counting/test_{kernels,properties,policies,sorting,live}.py tests/ranks/test_sharded.py
  tests/clustering/test_{sines,regions}.py tests/scattering/test_transform.py
  tests/refine/test_refine.py::test_{the_loop_keeps_chi_squared_as_it_goes,swaps_alone_find_the_order_of_an_alloy}
  tests/refine/test_refine.py::test_a_seed_fixes_the_course_on_any_instruction_set_and_threads
)
export PYTHONPATH="$scratch:$libraries" ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1
export OPENBLAS_NUM_THREADS=1

# Only the builds that this processor runs, since each takes a minute to compile.
read -ra targets < <("$python" -S -c '
from distpairs.base.kernels import instruction_sets
folders = "pairs", "count", "scattering", "clustering"
print(*(f"{folder}-{name}" for folder in folders for name in instruction_sets()))')

for pair in address,undefined,float-cast-overflow:asan thread:tsan; do
  flags="-g -fsanitize=${pair%:*} -fno-sanitize-recover=all"
  cmake -S . -B "build-${pair#*:}" -DCMAKE_C_FLAGS="$flags" >/dev/null
  cmake --build "build-${pair#*:}" -j 3 --target "${targets[@]}" >/dev/null
  echo "-fsanitize=${pair%:*}"
  # The thread sanitizer cannot map its memory where addresses are random.
  setarch -R env LD_PRELOAD="$(cc -print-file-name="lib${pair#*:}.so")" \
    "$python" -S -m pytest -q -x -s "${tests[@]}" -m "not mpi" \
    -k "not (cuda or opencl or fpga or gpu or ten-million-bins)"
done

if command -v compute-sanitizer >/dev/null; then
  cd "$repository"
  for tool in memcheck racecheck; do
    compute-sanitizer --tool "$tool" --error-exitcode 1 "$python" -m pytest -q -x tests/counting/test_kernels.py -k cuda
  done
fi
