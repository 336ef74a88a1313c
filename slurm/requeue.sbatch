#!/bin/bash
# A job longer than its time limit. Three minutes before the limit it saves a checkpoint and goes
# back into the queue, until it is done. The job must be able to read and sort in the time before.
#
#   sbatch --partition NAME --time 04:00:00 slurm/requeue.sbatch run job.toml
#
#SBATCH --job-name=distpairs
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

# How srun starts the MPI that mpi4py loads. Set SLURM_MPI_TYPE if your site has another way.
plugin=$([[ $(python3 -m mpi4py --mpi-lib-version) == "Open MPI"* ]] && echo pmix || echo pmi2)
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-$plugin}

srun --cpu-bind=none --kill-on-bad-exit distpairs "$@"
status=$?
if ((status == 75)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
