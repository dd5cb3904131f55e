/* The pauses of workers that a controller drives. The controller is not traced. It sends a call to all
 * workers, waits for the last to end it, and sends the next, which makes a barrier that no event shows.
 *
 *     rank 0   [ generate ] . . . . . . . . . . . [ update_actor ]
 *     rank 1   [ generate ............... ] . . . [ update_actor ]
 *                                         ^ release
 *
 * A task is an outermost range. verdict/controller.h decides which pauses between tasks are such barriers,
 * and controller_waits.h puts them into the graph. A tg_controller owns its arrays. */
#ifndef TG_ANALYSIS_GRAPH_PAUSES_H
#define TG_ANALYSIS_GRAPH_PAUSES_H

#include "analysis/matches.h"

/* The task on one side of a pause. */
struct tg_task_side {
    int64_t time;  /* The pause begins or ends then. It is INT64_MIN or INT64_MAX if there is no task. */
    uint64_t name; /* A hash of the task's name, or 0 if there is no task. */
    uint64_t track;
    int64_t step;
    uint32_t recording;
};

/* The longest time between two tasks of a rank in which it records no work, after any communication. There is
 * also one before its first task, and one after its last. */
struct tg_pause {
    struct tg_task_side before, after;
    int64_t step_end; /* The first end of a step in the pause, or TG_UNSEEN. */
    int64_t opened;   /* The begin of the later task's recording. */
    size_t barrier;   /* The index of its barrier plus one, or 0. */
};

struct tg_pauses {
    struct tg_pause *items;
    size_t count, capacity;
};

struct tg_barrier {
    int64_t release; /* The last rank ends its task then. */
    int64_t opened;  /* From then on, all ranks record the next task's recording. */
    int last;        /* That rank. */
};

/* A zeroed struct says that there is no controller. */
struct tg_controller {
    struct tg_pauses *pauses; /* They are indexed by rank. */
    int world_size;
    TG_ARRAY(struct tg_barrier) barriers; /* They are in the order of time. */
    /* The ranks start together, but a timer would explain that as well, so they wait for nobody in the graph.
     */
    bool is_doubtful;
};

/* Appends the rank's pauses. It leaves `pauses` empty if there are more than `limit`, or if the rank uses
 * MPI, whose waits are recorded. Unless `changes` is NULL, it counts there by tg_kind_of_pause how often one
 * task follows another, with a pause or without. Returns false, with a message, for a damaged trace. */
bool tg_read_pauses(struct tg_pauses *pauses, struct tg_map *changes, const struct tg_trace *trace,
                    const struct tg_selection *selection, int rank, size_t limit);

void tg_controller_free(struct tg_controller *controller);

/* Returns a key that is equal for pauses between tasks of the same two names. */
static inline uint64_t tg_kind_of_pause(const struct tg_pause *pause)
{
    return tg_hash_mix(tg_hash_mix(1, pause->before.name), pause->after.name);
}

static inline bool tg_has_task(const struct tg_task_side *side)
{
    return side->name != 0;
}

#endif
