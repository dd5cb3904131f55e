/* Reads one file, and adds it to the job as one rank's dump. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_DUMP_H
#define TG_IMPORT_FLIGHT_RECORDER_DUMP_H

#include "import/flight_recorder/groups.h"

enum tg_dump_outcome {
    TG_IS_DUMP,
    TG_IS_EMPTY,
    TG_IS_NO_DUMP,
    TG_IS_DAMAGED,
    TG_IS_MISNAMED, /* It is a dump, but not of the rank that was given. */
};

struct tg_dump_reading {
    enum tg_dump_outcome outcome;
    const char *failure; /* It says why a file is damaged, or no dump. */
    int64_t failed_at;   /* This is an offset in the unpacked file, or TG_NONE. */
    /* The caller owns these if the file is a dump. */
    struct tg_dumped_rank rank;
    struct tg_rank_state *state;
};

/* If the rank is TG_NONE, it only finds out whether the file is a dump, which is then misnamed. */
struct tg_dump_reading tg_read_dump(struct tg_group_table *table, const char *path, int rank);

#endif
