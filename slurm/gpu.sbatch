#!/bin/bash
# Whole GPU nodes: a rank for each GPU, and one more for the remaining cores.
#
#   sbatch --partition NAME --gpus-per-node 8 --ntasks-per-node 9 slurm/gpu.sbatch run job.toml
#
#SBATCH --job-name=distpairs
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=5
#SBATCH --exclusive --mem=0
#SBATCH --time=01:00:00

# The site's MPI plugin holds, or yours in SLURM_MPI_TYPE. This names one only where that would fail.
mpi=$(python3 -m distpairs.mpi.launchers)

srun ${mpi:+--mpi="$mpi"} --cpu-bind=none --kill-on-bad-exit distpairs "$@" --devices cpu,cuda
