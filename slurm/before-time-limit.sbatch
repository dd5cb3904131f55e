#!/bin/bash
# Records nothing until five minutes before the time limit, and then one window, which shows why a job that
# should have ended has not:
#
#   TRACEGATHER_STEP_RANGE=step sbatch before-time-limit.sbatch ./app ARGUMENTS
#
# Change the lines marked SITE. `scancel --batch --signal=USR1 JOB` asks for a window at any other time.
#
#SBATCH --job-name=tracegather
# SITE: the job's size and time; add its partition, account and GPUs.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=00:30:00
# SITE: seconds before the limit, enough for the window and for a signal that is up to 60 s off.
#SBATCH --signal=B:USR1@300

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

# SITE: the window's length, in --steps or --seconds. A job that hangs takes no step, and `hang` says why.
trap 'tracegather trigger "$trace" --steps 5; tracegather hang "$trace"' USR1

# In the background, since a shell runs a trap only between its commands.
srun --mpi=pmix --kill-on-bad-exit tracegather run -o "$trace" --capture trigger -- \
    "${@:?name the program to trace}" &
step=$!
while kill -0 "$step" 2>/dev/null; do
    wait "$step"
done
wait "$step"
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
