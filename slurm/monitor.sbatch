#!/bin/bash
# Monitors a job that srun starts for as long as it runs, and raises an alert if it slows down:
#
#   sbatch monitor.sbatch ./app ARGUMENTS
#
# Change the lines marked SITE. Options of `tracegather run` can also be given to sbatch as variables:
#
#   TRACEGATHER_STEP_RANGE=step sbatch monitor.sbatch ./app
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

# SITE: what to do with each alert, which is one line of JSON on the hook's standard input. This one keeps a log.
# To send it on as well, use: tee -a "$ALERT_LOG" | jq -r .message | mail -s "job $SLURM_JOB_ID" "$USER"
export ALERT_LOG=$PWD/alerts-$SLURM_JOB_ID.jsonl
# shellcheck disable=SC2016 # the hook's own shell expands the variable
log_alert='cat >>"$ALERT_LOG"'
hook=${TRACEGATHER_ON_ALERT:-$log_alert}

# SITE: a file in the folder that node_exporter's text collector reads on the job's first node.
metrics=${TRACEGATHER_METRICS:-$PWD/tracegather-$SLURM_JOB_ID.prom}

# Some versions of srun do not inherit this from the job. A default would take the job's other CPUs from the step.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# Outlives scancel and the time limit for as long as Slurm allows, so that the ranks' last summaries are saved.
trap 'stopping=1' TERM

# SITE: one of the pmix names that `srun --mpi=list` gives.
srun --mpi=pmix --kill-on-bad-exit \
    tracegather run -o "$trace" --capture monitor --on-alert "$hook" --metrics "$metrics" \
    -- "${@:?name the program to monitor}"
status=$?

# After a failure the ranks leave their last summaries beside the trace, or on their nodes. A job that Slurm is
# stopping can start no step: report.sbatch does that part.
if [[ $status != 0 && -z ${stopping:-} ]]; then
    # srun refuses --ntasks-per-node beside this.
    unset SLURM_NTASKS_PER_GPU
    srun --mpi=none --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 tracegather merge "$trace"
fi
tracegather merge "$trace" && tracegather info "$trace" && tracegather stragglers "$trace"
exit "$status"
