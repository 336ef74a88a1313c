#!/bin/bash
# Pins the ranks of a node. The first ones each see one GPU, and the others split the remaining
# cores, memory domain by memory domain. Turn the launcher's own binding off:
#
#   mpiexec -n 6 --bind-to none launch/bind.sh distpairs run job.toml
#   srun --cpu-bind=none --kill-on-bad-exit launch/bind.sh distpairs run job.toml
set -euo pipefail

tasks_on_this_slurm_node() {  # from a list such as 4(x2),3
    tr , '\n' <<<"${SLURM_STEP_TASKS_PER_NODE:-1}" |
        awk -F '[(x)]+' -v node="${SLURM_NODEID:-0}" '(seen += $2 ? $2 : 1) > node { print $1; exit }'
}
rank=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${SLURM_LOCALID:-0}}}
ranks=${OMPI_COMM_WORLD_LOCAL_SIZE:-${MPI_LOCALNRANKS:-$(tasks_on_this_slurm_node)}}

installed_gpus() { { nvidia-smi -L 2>/dev/null || true; } | grep -o 'GPU-[0-9a-f-]*' | paste -sd, -; }
IFS=, read -ra gpus <<<"${CUDA_VISIBLE_DEVICES-$(installed_gpus)}"
export CUDA_VISIBLE_DEVICES=${gpus[rank]:-}
if ((rank < ${#gpus[@]})); then
    exec "$@"  # unpinned: it mostly sleeps, and rank 0 sorts on every core that it may use
fi

allowed=$(python3 -c 'import os; print(*os.sched_getaffinity(0), sep="|")')
mapfile -t cores < <(lscpu -p=NODE,CORE,CPU | sort -t, -k1,1n -k2,2n | cut -d, -f3 | grep -xE "$allowed")
if ((${#cores[@]} >= ranks)); then
    cores=("${cores[@]:${#gpus[@]}}")  # leaves one to feed each GPU
fi
part=$((rank - ${#gpus[@]})) parts=$((ranks - ${#gpus[@]}))
first=$((part * ${#cores[@]} / parts)) stop=$(((part + 1) * ${#cores[@]} / parts))
own=$(IFS=,; echo "${cores[*]:first:stop > first ? stop - first : 1}")
exec taskset --cpu-list "$own" "$@"
