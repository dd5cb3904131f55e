/* Notices say that a job is placed badly on its cores. That may slow all ranks alike, so they do not depend
 * on the verdict. There is at most one of each kind, however large the job, and only a few batches of each
 * rank are read. */
#ifndef TG_ANALYSIS_NOTICES_H
#define TG_ANALYSIS_NOTICES_H

#include "store/cursor.h"

enum tg_notice_kind {
    TG_SHARED_CORES,     /* Several ranks have fewer cores between them than they need. */
    TG_TOO_MANY_THREADS, /* One rank's busy threads need more cores than it may use. */
    TG_NOTICE_KIND_COUNT,
};

/* A notice with no ranks does not apply. Both lists are in ascending order. */
struct tg_notice {
    TG_ARRAY(int) ranks;

    /* The rest describes the ranks on one set of cores that waited longest. */
    TG_ARRAY(int) worst;
    char core_list[64];
    int cores, busy_threads;
    double waiting; /* Their average busy thread waits for a core for this share of the time. */
};

struct tg_notices {
    struct tg_notice of[TG_NOTICE_KIND_COUNT];
};

/* Takes a zeroed struct, which needs tg_notices_free even after a failure. */
bool tg_find_notices(struct tg_notices *notices, const struct tg_trace *trace,
                     const struct tg_selection *selection);
void tg_notices_free(struct tg_notices *notices);

#endif
