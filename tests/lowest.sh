#!/usr/bin/env bash
# Runs tests with the lowest version of every library that pyproject.toml allows.
#
#   tests/lowest.sh PYTHON [arguments of pytest]
#
# The environment is kept in LOWEST. The FPGA emulator is left out, since it wants a newer pyopencl.
venv=$(realpath -m "${LOWEST:-$(dirname "$0")/../build/lowest}")
source "$(dirname "$0")/scratch.sh"
cd "$repository"

extras=$("$python" -c '
import tomllib
names = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]
print(*(f"--extra={name}" for name in names if not name.startswith(("cuda", "fpga", "dev", "mpich"))))')

[[ -d $venv ]] || "$python" -m venv "$venv"
"$venv/bin/pip" install -q uv
"$venv/bin/uv" pip compile -q pyproject.toml $extras --python "$venv/bin/python" \
  --resolution lowest-direct --no-annotate -o "$scratch/lowest.txt"
"$venv/bin/uv" pip install -q --python "$venv/bin/python" -r "$scratch/lowest.txt" --editable . \
  ase hypothesis MDAnalysisTests mpich pytest pytest-mpi pytest-timeout pytest-xdist
OPENBLAS_NUM_THREADS=1 "$venv/bin/python" -m pytest -q -m "not mpi" "${@:2}"
