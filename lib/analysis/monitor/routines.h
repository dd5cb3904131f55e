/* Tells what a program does on purpose now and then, such as evaluation and checkpoints, from trouble. A
 * chore is known by its name, and a routine by coming back at regular intervals. */
#ifndef TG_ANALYSIS_MONITOR_ROUTINES_H
#define TG_ANALYSIS_MONITOR_ROUTINES_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a word of the name of a range or a function speaks of evaluation or of saving. */
bool tg_is_chore(const char *name);

/* One time that a rank, or the whole job, was slow. */
struct tg_occasion {
    int rank; /* It is TG_NONE for the whole job. */
    int64_t period, time;
    double size;
};

struct tg_routine {
    struct tg_occasion last;
    int64_t count; /* It is 0 in an entry that is free. */
    struct tg_routine_gap {
        int64_t periods, time;
    } gap;
    bool is_regular; /* The last occasion came after the same gap as the one before. */
    double duration; /* The caller may note here how long the occasions last. */
};

/* A zeroed struct knows none. */
struct tg_routines {
    struct tg_routine each[16];
};

/* Notes the occasion, unless it is the last one again, and returns the routine of those that are like it. If
 * there is an `origin`, that counts as the occasion before the first. */
struct tg_routine *tg_routines_note(struct tg_routines *routines, struct tg_occasion occasion,
                                    const struct tg_occasion *origin);

#endif
