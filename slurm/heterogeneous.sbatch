#!/bin/bash
# One job on CPU, GPU and FPGA nodes. Name the three partitions below, and the FPGA resource as
# your site does. If you delete a part, set DEVICES to the kinds that are left.
#
#   sbatch slurm/heterogeneous.sbatch run job.toml
#
#SBATCH --job-name=distpairs --time=01:00:00
#SBATCH --partition=cpu --nodes=2 --ntasks-per-node=1 --exclusive --mem=0
#SBATCH hetjob
#SBATCH --partition=gpu --nodes=1 --ntasks-per-node=5 --gpus-per-node=4 --exclusive --mem=0
#SBATCH hetjob
#SBATCH --partition=fpga --nodes=1 --ntasks-per-node=1 --gres=fpga:1

# The site's MPI plugin holds, or yours in SLURM_MPI_TYPE. This names one only where that would fail.
mpi=$(python3 -m distpairs.mpi.launchers)

srun ${mpi:+--mpi="$mpi"} --het-group="0-$((SLURM_HET_SIZE - 1))" --cpu-bind=none --kill-on-bad-exit \
    distpairs "$@" --devices "${DEVICES:-cpu,cuda,fpga}"
