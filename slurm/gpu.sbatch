#!/bin/bash
# Whole GPU nodes: a rank for each GPU, and one more for the remaining cores.
#
#   sbatch --partition NAME --gpus-per-node 8 --ntasks-per-node 9 slurm/gpu.sbatch run job.toml
#
#SBATCH --job-name=distpairs
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=5
#SBATCH --exclusive
#SBATCH --time=01:00:00

# How srun starts the MPI that mpi4py loads. Set SLURM_MPI_TYPE if your site has another way.
plugin=$([[ $(python3 -m mpi4py --mpi-lib-version) == "Open MPI"* ]] && echo pmix || echo pmi2)
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$plugin}

srun --cpu-bind=none --kill-on-bad-exit distpairs "$@" --devices cpu,cuda
