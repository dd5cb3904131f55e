/* Notices a kernel that ends after later work on its own stream. Its end time cannot be right, and would make
 * the GPU's time too high without any error. */
#ifndef TG_IMPORT_COVERING_H
#define TG_IMPORT_COVERING_H

#include "core/batch.h"

#define TG_MAX_QUOTED_NAME 80

/* Of the kernels that have begun on one stream, this one ends last. */
struct tg_last_kernel {
    int64_t start, end, correlation;
    int64_t covered; /* This counts the later work that ends before it does. */
    int64_t excess;  /* This is its time after the start of the first such work. */
    char name[TG_MAX_QUOTED_NAME];
};

/* A zeroed struct has seen nothing. */
struct tg_covering {
    struct tg_map stream_index; /* by a track's key, an index into `streams` plus one */
    TG_ARRAY(struct tg_last_kernel) streams;
    struct tg_last_kernel worst;
    int64_t count, excess; /* These count and sum the kernels that cover later work. */
};

/* Takes each stream's work in the order of time. */
void tg_covering_see(struct tg_covering *covering, const struct tg_track *stream, const struct tg_event *work,
                     const char *name);

/* Prints a note if there was such a kernel, and frees what the struct owns. */
void tg_covering_finish(struct tg_covering *covering, const char *path);

#endif
