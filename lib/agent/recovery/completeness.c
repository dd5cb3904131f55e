#include "agent/recovery/completeness.h"

#include "agent/recovery/manifest.h"
#include "agent/recovery/parts.h"
#include "agent/relay/folder.h"
#include "store/lock.h"

struct tg_completeness tg_check_completeness(const struct tg_trace *trace)
{
    bool has_parts = tg_parts_count(tg_parts_folder(trace->path, trace->header.job).text) > 0 ||
                     (tg_parts_count(tg_relay_folder(trace->path, trace->header.job).text) > 0 &&
                      !tg_job_is_writing(trace->path));
    bool has_spools = !trace->imported && tg_has_leftovers(trace);
    return (struct tg_completeness){.has_spools = has_spools,
                                    .is_mergeable = has_parts || has_spools,
                                    .is_complete = trace->all_ranks_ended && !has_parts && !has_spools};
}

const char *tg_why_incomplete(const struct tg_trace *trace, struct tg_completeness completeness)
{
    if (trace->imported)
        return "an input was cut short, or the import was stopped";
    if (tg_job_is_writing(trace->path))
        return "its job is still running";
    if (completeness.is_mergeable)
        return "'tracegather merge' would add more";
    return "some ranks have not ended; once they have, run 'tracegather merge' on their nodes";
}
