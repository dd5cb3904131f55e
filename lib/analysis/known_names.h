/* Recognises the names of ranges and Python frames that mean something to the analysis. */
#ifndef TG_ANALYSIS_KNOWN_NAMES_H
#define TG_ANALYSIS_KNOWN_NAMES_H

#include <stdbool.h>

#include "core/samples.h"
#include "store/cursor.h"

/* The files of the source torch have this in their paths. */
#define TG_HOOKS_PACKAGE "/_tracegather_torch/"

/* PyTorch names a frame as in "data.py(8): read_shard". `file` and `function` point into that name. */
struct tg_python_frame {
    const char *file, *function;
    int file_length;
    long line;
};

/* Returns false for a name of another form, such as a built-in function's. */
bool tg_parse_frame(const char *name, struct tg_python_frame *frame);

/* Tells from a source file's path whose code it holds. */
enum tg_owner tg_owner_of_python_file(const char *path);

/* Says whether the frame is the program's own, and not the interpreter's or a well-known library's. */
bool tg_is_own_frame(const char *name);

/* Says whether PyTorch or NCCL adds this range by itself. */
bool tg_is_frameworks_range(const char *name);

/* Says whether the event is in the domain of the source torch. The batch needs its arguments. */
bool tg_is_of_torch(const struct tg_item *item);

static inline bool tg_is_phase(const struct tg_item *item)
{
    return item->event->kind == TG_RANGE && item->event->arg_count > 0 && tg_is_of_torch(item);
}

/* Says whether it is a phase that consists of operators, whether or not the trace has those. */
bool tg_is_computing_phase(const struct tg_item *item);
bool tg_names_computing_phase(const char *name);

/* Says whether it is the phase of a data loader whose workers run ahead. */
bool tg_loads_ahead(const struct tg_item *item);

/* Says whether NCCL itself has timed the kernel. The GPU's other work is then missing from the trace. */
bool tg_is_nccl_event(const char *kernel);

/* Whether the range is one that NCCL pushes for a call, such as ncclAllReduce. */
bool tg_is_nccl_call(const char *range);

/* Says whether the name says that the program gets its input there. */
bool tg_is_input(const char *name);

/* Says whether that input comes from workers that run ahead, so that the time is a wait for them. */
bool tg_is_prefetching_loader(const char *name);

#endif
