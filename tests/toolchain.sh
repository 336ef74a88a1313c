#!/usr/bin/env bash
# Builds a copy of the checkout with another compiler, and runs the tests of the C kernels on it.
#
#   tests/toolchain.sh PYTHON clang|gcc8|intel|arm [more arguments of pytest]
#
# Debian supplies clang-15, and for `arm` gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and
# qemu-user. The rest comes from conda-forge, through micromamba, and is kept in TOOLCHAINS.
tools=$(realpath -m "${TOOLCHAINS:-$(dirname "$0")/../build/toolchains}/$2")
source "$(dirname "$0")/scratch.sh"
copy_checkout
rm -rf distpairs/lib

from_conda_forge() { [[ -d $tools/bin ]] || micromamba create -qy -p "$tools" -c conda-forge "$@"; }
interpreter=("$python") options=()
case $2 in
clang)
  export CC=${CC:-clang-15} ;;
gcc8)
  from_conda_forge gcc_impl_linux-64=8
  export CC=$tools/bin/x86_64-conda-linux-gnu-gcc ;;
intel)
  from_conda_forge dpcpp_impl_linux-64
  export CC=$tools/bin/icx ;;
arm)
  from_conda_forge --platform linux-aarch64 python=3.11
  libraries=$tools/site
  [[ -d $libraries ]] || "$python" -m pip install -q --target "$libraries" --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --only-binary :all: \
    h5py matplotlib numpy pydantic scipy hypothesis pytest pytest-mpi pytest-timeout
  export CC=${CC:-aarch64-linux-gnu-gcc}
  options=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64)
  interpreter=(qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$tools/bin/python") ;;
*)
  echo "$2 is none of clang, gcc8, intel and arm" >&2
  exit 2 ;;
esac

cmake -S . -B build "${options[@]}" | grep 'compiler identification'
cmake --build build -j "$(nproc)" >/dev/null

PYTHONPATH="$scratch:$libraries" OPENBLAS_NUM_THREADS=1 "${interpreter[@]}" -S -m pytest -q \
  -m "not mpi" -k "not (cuda or opencl or fpga or ten-million-bins)" \
  tests/counting/test_{kernels,live,policies,sorting}.py tests/clustering/test_regions.py \
  tests/fdtd/test_yee_devices.py tests/smearing/test_ape_devices.py "${@:3}"
