#!/bin/bash
# Whole CPU nodes, with one rank on all the cores of each. Load your environment first.
#
#   sbatch --partition NAME --nodes 4 slurm/cpu.sbatch run job.toml
#
#SBATCH --job-name=distpairs
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00

# How srun starts the MPI that mpi4py loads. Set SLURM_MPI_TYPE if your site has another way.
plugin=$([[ $(python3 -m mpi4py --mpi-lib-version) == "Open MPI"* ]] && echo pmix || echo pmi2)
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$plugin}

srun --cpu-bind=none --kill-on-bad-exit distpairs "$@" --devices cpu
