#!/bin/bash
# Traces a job that srun starts, and reports its stragglers:
#
#   sbatch srun.sbatch ./app ARGUMENTS
#
# Change the lines marked SITE. Options of `tracegather run` can also be given to sbatch as variables.
#
#SBATCH --job-name=tracegather
# SITE: the job's size and time; add its partition, account and GPUs.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=00:30:00

set -u

# SITE: put tracegather and the Open MPI that it was built with on PATH.
# module load openmpi tracegather

# SITE: storage on each node itself, never a shared file system.
export TRACEGATHER_SPOOL_DIR=${TRACEGATHER_SPOOL_DIR:-${TMPDIR:-/tmp}}

# This must be on a file system that all nodes share.
trace=${TRACEGATHER_OUTPUT:-trace-$SLURM_JOB_ID.h5}

# Some versions of srun do not inherit this from the job. A default would take the job's other CPUs from the step.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# Outlives scancel and the time limit for as long as Slurm allows, so that the ranks' last events are saved.
trap 'stopping=1' TERM

# SITE: one of the pmix names that `srun --mpi=list` gives. Add `--mpi agent` for a program that does not use MPI.
srun --mpi=pmix --kill-on-bad-exit tracegather run -o "$trace" -- "${@:?name the program to trace}"
status=$?

# After a failure the ranks leave their last events beside the trace, or on their nodes. A job that Slurm is
# stopping can start no step: report.sbatch does that part.
if [[ $status != 0 && -z ${stopping:-} ]]; then
    # srun refuses --ntasks-per-node beside this.
    unset SLURM_NTASKS_PER_GPU
    srun --mpi=none --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 tracegather merge "$trace"
fi
tracegather merge "$trace" && tracegather stragglers "$trace"
exit "$status"
