/* Finds the times at which all ranks pause, and then begin a task of the same name (graph/pauses.h). That is
 * what a barrier looks like, and controller.h decides whether it is one. */
#ifndef TG_ANALYSIS_VERDICT_COMMON_STARTS_H
#define TG_ANALYSIS_VERDICT_COMMON_STARTS_H

#include "analysis/graph/pauses.h"

/* One pause of each rank. No rank's ends before every rank's has begun, as far as the clocks can tell. */
struct tg_common_start {
    uint64_t kind;              /* It is the tg_kind_of_pause of the lowest rank. */
    const struct tg_pause *any; /* The lowest rank's pause. */
    /* These are the pauses that begin first and last. */
    const struct tg_pause *first, *last;
    int last_rank;
    struct tg_interval starts;    /* The first and the last start of the next task. */
    struct tg_interval step_ends; /* The same of a step's end. `first` is TG_UNSEEN if a rank has none. */
    int64_t opened;               /* The latest of the pauses' `opened`. */
};

struct tg_common_starts {
    struct tg_common_start *items;
    size_t count, capacity;
    int64_t clock_bound; /* Two ranks' clocks differ by no more. */
};

/* Fills the zeroed `starts` in the order of time, and the `pauses` of the zeroed controller, into which they
 * point. A pause's `barrier` counts the lowest rank's pauses. Starts are left out unless nearly all of their
 * kind are common. The caller frees both, even after a failure, which means a damaged trace. */
bool tg_find_common_starts(struct tg_common_starts *starts, struct tg_controller *controller,
                           const struct tg_trace *trace, const struct tg_selection *selection);

#endif
