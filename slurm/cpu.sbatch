#!/bin/bash
# Whole CPU nodes, with one rank on all the cores of each. Load your environment first.
#
#   sbatch --partition NAME --nodes 4 slurm/cpu.sbatch run job.toml
#
#SBATCH --job-name=distpairs
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive --mem=0
#SBATCH --time=01:00:00

# The site's MPI plugin holds, or yours in SLURM_MPI_TYPE. This names one only where that would fail.
mpi=$(python3 -m distpairs.mpi.launchers)

srun ${mpi:+--mpi="$mpi"} --cpu-bind=none --kill-on-bad-exit distpairs "$@" --devices cpu
