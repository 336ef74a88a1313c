#!/bin/bash
# Runs a distpairs command on all of this machine: a rank for each accelerator, and one for the
# remaining cores. RANKS overrides their number, and MPIEXEC names another launcher.
#
#   launch/workstation.sh count points.csv --bins lin:0:216:21600 -o pairs.h5
set -euo pipefail

ranks=${RANKS:-$(python3 - "$@" <<'END'
import argparse
from collections import Counter

from distpairs.backends.discovery import search

parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--devices", default="")
named = set(parser.parse_known_args()[0].devices.lower().replace(",", " ").split())
found = Counter(info.kind for info in search()[0] if info.by_default)
kinds = named or set(found) - {"opencl" if found["cuda"] else ""}  # it lists NVIDIA's GPUs too
print(sum(max(found[kind], 1) for kind in kinds))
END
)}

if [[ $ranks == 1 ]]; then
    exec distpairs "$@"
fi
# Open MPI would bind each rank to one core. The second name is that of its version 5.
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
exec "${MPIEXEC:-mpiexec}" -n "$ranks" distpairs "$@"
