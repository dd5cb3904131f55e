#include <inttypes.h>
#include <stdio.h>

#include "command.h"
#include "store/parts.h"

static const char help[] =
    "usage: tracegather merge TRACE\n"
    "\n"
    "Adds the packets that ranks left beside the trace, after a failure or with --defer.\n"
    "It is safe to repeat. For example:\n"
    "\n"
    "  tracegather merge trace.h5\n";

int tg_command_merge(int argc, char **argv)
{
    struct tg_arguments arguments = tg_read_arguments(argc, argv, 0, help);
    int64_t added;
    struct tg_trace *trace = tg_parts_merge(arguments.trace, &added) ? tg_trace_open(arguments.trace) : NULL;
    if (!trace)
        return TG_FAILED;
    TG_ARRAY(int) missing = {0};
    for (int rank = 0; rank < trace->world_size; rank++)
        if (!trace->ranks[rank].ended)
            TG_APPEND(missing, rank);
    char list[80];
    printf("added %" PRId64 " events; the trace %s%s\n", added,
           missing.count ? "still lacks the end of ranks " : "is complete",
           tg_list_format(list, sizeof list, missing.items, missing.count));
    free(missing.items);
    tg_trace_close(trace);
    return tg_finish_output();
}
