#!/bin/bash
# Traces a PyTorch job with one torchrun on each node, and reports its stragglers:
#
#   sbatch torchrun.sbatch train.py ARGUMENTS
#
# Change the lines marked SITE. Options of `tracegather run` can also be given to sbatch as variables.
#
#SBATCH --job-name=tracegather
# SITE: the job's size and time; add its partition, account and GPUs.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=00:30:00
# SITE: the cores of a node, which its ranks and their data loaders share.
#SBATCH --cpus-per-task=8

set -u

# SITE: put tracegather and your PyTorch environment on PATH.
# source venv/bin/activate

# SITE: storage on each node itself, never a shared file system.
export TRACEGATHER_SPOOL_DIR=${TRACEGATHER_SPOOL_DIR:-${TMPDIR:-/tmp}}

# This must be on a file system that all nodes share.
trace=${TRACEGATHER_OUTPUT:-trace-$SLURM_JOB_ID.h5}

# Some versions of srun do not inherit this from the job. A default would take the job's other CPUs from the step.
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK

# Outlives scancel and the time limit for as long as Slurm allows, so that the ranks' last events are saved.
trap 'stopping=1' TERM

# SITE: the ranks of each node, and an address and a port at which all nodes reach the first.
ranks_per_node=${RANKS_PER_NODE:-${SLURM_GPUS_ON_NODE:-1}}
address=${MASTER_ADDR:-$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)}
port=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

# Each step has one task a node, however many the job asked for. srun refuses that beside this variable.
unset SLURM_NTASKS_PER_GPU
on_each_node=(srun --mpi=none --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1)

# shellcheck disable=SC2016 # each node has a number of its own
"${on_each_node[@]}" --kill-on-bad-exit tracegather run -o "$trace" -- \
    sh -c 'exec torchrun --node-rank="$SLURM_NODEID" "$@"' sh \
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$ranks_per_node" \
    --master-addr="$address" --master-port="$port" "${@:?name the script to trace}"
status=$?

# After a failure the ranks leave their last events beside the trace, or on their nodes. A job that Slurm is
# stopping can start no step: report.sbatch does that part.
if [[ $status != 0 && -z ${stopping:-} ]]; then
    "${on_each_node[@]}" tracegather merge "$trace"
fi
tracegather merge "$trace" && tracegather stragglers "$trace"
exit "$status"
