#!/bin/bash
# Merges, converts and reports a trace once its job has ended, in whatever way:
#
#   job=$(sbatch --parsable trace.sbatch ./app)
#   sbatch --dependency=afterany:$job report.sbatch trace-$job.h5
#
# A job that was killed outright leaves its last events on its nodes. To get those too, run this one there:
#
#   sbatch --nodelist="$(sacct -X -n -P -o NodeList -j $job)" report.sbatch trace-$job.h5
#
# Change the lines marked SITE.
#
#SBATCH --job-name=tracegather-report
# SITE: add a partition and an account. It needs no GPU.
#SBATCH --ntasks-per-node=1
#SBATCH --time=00:20:00

set -u

# SITE: put tracegather on PATH.
# module load tracegather

# SITE: as in the traced job.
export TRACEGATHER_SPOOL_DIR=${TRACEGATHER_SPOOL_DIR:-${TMPDIR:-/tmp}}

report() {
    local trace=$1
    srun --mpi=none tracegather merge "$trace"
    # What a damaged part withholds is no reason to go without the rest.
    tracegather merge "$trace"
    tracegather stragglers "$trace" &&
        tracegather report "$trace" -o "$trace.html" &&
        # SITE: the formats that you want.
        tracegather convert "$trace" --to perfetto -o "$trace.pftrace"
}

latest=${1:?name the trace}
status=0
report "$latest" || status=1
# The earlier attempts of a job that was requeued.
for ((number = 1; ; number++)); do
    [[ -f $latest.$number ]] || break
    report "$latest.$number" || status=1
done
exit "$status"
