/* What an export says about its recording as a whole: the clock, the host, and the launcher's variables. */
#ifndef TG_IMPORT_NSIGHT_SESSION_H
#define TG_IMPORT_NSIGHT_SESSION_H

#include "import/nsight/database.h"
#include "import/rank_trace.h"

/* A process's place in its job. Each field may be TG_NONE. */
struct tg_launched_rank {
    int64_t rank, world_size;
};

struct tg_nsight_session {
    int64_t
        shift; /* The export has added this to the times, which otherwise count from the session's start. */
    int64_t base;                 /* This is the time of day at that start. */
    int64_t system_start, length; /* The start is on the target's own clock. Both are 0 if unknown. */
    struct tg_launched_rank by_launcher, by_slurm; /* These are of the process that nsys started. */
    int64_t node;                                  /* It orders the files of a job, or is TG_NONE. */
    char host[sizeof((struct tg_rank_trace *)0)->host];
};

struct tg_nsight_session tg_nsight_read_session(struct tg_database *database);

#endif
