#!/bin/bash
# One job on CPU, GPU and FPGA nodes. Name the three partitions below, and the FPGA resource as
# your site does. If you delete a part, set DEVICES to the kinds that are left.
#
#   sbatch slurm/heterogeneous.sbatch run job.toml
#
#SBATCH --job-name=distpairs --time=01:00:00
#SBATCH --partition=cpu --nodes=2 --ntasks-per-node=1 --exclusive
#SBATCH hetjob
#SBATCH --partition=gpu --nodes=1 --ntasks-per-node=5 --gpus-per-node=4 --exclusive
#SBATCH hetjob
#SBATCH --partition=fpga --nodes=1 --ntasks-per-node=1 --gres=fpga:1

# How srun starts the MPI that mpi4py loads. Set SLURM_MPI_TYPE if your site has another way.
plugin=$([[ $(python3 -m mpi4py --mpi-lib-version) == "Open MPI"* ]] && echo pmix || echo pmi2)
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$plugin}

srun --het-group="0-$((SLURM_HET_SIZE - 1))" --cpu-bind=none --kill-on-bad-exit \
    distpairs "$@" --devices "${DEVICES:-cpu,cuda,fpga}"
