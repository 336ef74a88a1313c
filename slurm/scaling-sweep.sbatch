#!/bin/bash
# Strong scaling of your job on 1, 2, 4, … of the nodes, into the folder scaling-JOBID. Give it no
# -o. With no job, it measures the strong and weak scaling of the built-in workload.
#
#   sbatch --partition NAME --nodes 16 slurm/scaling-sweep.sbatch run job.toml
#
#SBATCH --job-name=distpairs-scaling
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive --mem=0
#SBATCH --time=01:00:00
set -e

# The site's MPI plugin holds, or yours in SLURM_MPI_TYPE. This names one only where that would fail.
mpi=$(python3 -m distpairs.mpi.launchers)

folder=scaling-$SLURM_JOB_ID
mkdir -p "$folder"
outputs=(--csv "$folder/scaling.csv" --plot "$folder/scaling.png")
if (($# == 0)); then
    exec srun ${mpi:+--mpi="$mpi"} --cpu-bind=none --kill-on-bad-exit distpairs scale "${outputs[@]}"
fi

run_on() {  # so many nodes, the job that follows
    srun ${mpi:+--mpi="$mpi"} --nodes "$1" --ntasks "$(($1 * SLURM_NTASKS_PER_NODE))" \
        --cpu-bind=none --kill-on-bad-exit distpairs "${@:2}" -o "$folder/$1-nodes.h5"
}
for ((nodes = 1; nodes < SLURM_JOB_NUM_NODES; nodes *= 2)); do
    run_on "$nodes" "$@"
done
run_on "$SLURM_JOB_NUM_NODES" "$@"
distpairs scale "$folder"/*.h5 "${outputs[@]}"
