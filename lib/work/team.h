/* The threads, and under mpirun the processes, that share a command's work. Its result and its messages are
 * the same for any team. Only the first process, the leader, prints. */
#ifndef TG_WORK_TEAM_H
#define TG_WORK_TEAM_H

#include "core/array.h"

/* Zeroed, it is one thread of one process. */
struct tg_team {
    int threads;
    int member, others;
    const struct tg_team_link *link;
};

/* A hash of the working folder and the arguments. */
uint64_t tg_team_purpose(int argc, char *const *argv);

/* A team within this process, which needs no tg_team_leave. With 0 threads it chooses their number. */
struct tg_team tg_team_of_threads(int threads);

/* Joins the other processes that a launcher has started, if all have this purpose. With 0 threads it chooses
 * their number. False on failure, with a message. */
bool tg_team_join(struct tg_team *team, int threads, uint64_t purpose);

/* Returns whether all succeeded. */
bool tg_team_leave(struct tg_team *team, bool succeeded);

static inline bool tg_team_leads(const struct tg_team *team)
{
    return team->member == 0;
}

/* All processes make each of the calls below, in one order. */

/* Whether all succeeded. If only others failed, the leader prints what the first of them logged. */
bool tg_team_agree(const struct tg_team *team, bool succeeded);

bool tg_team_all_have(const struct tg_team *team, uint64_t value);

/* One direction between two processes, so that one function can describe both ends of a transfer. */
struct tg_route {
    const struct tg_team *team;
    int peer; /* or TG_EVERY_OTHER */
    bool receives;
};

#define TG_EVERY_OTHER (-1)

/* From the leader to all the others. */
struct tg_route tg_team_announcement(const struct tg_team *team);

void tg_transfer(const struct tg_route *route, void *data, size_t size);

/* A receiver's array gets storage of its own, whatever it pointed to. */
#define TG_TRANSFER_ARRAY(route, array) \
    ((array).items = \
         tg_transfer_array(route, (array).items, &(array).count, &(array).capacity, sizeof *(array).items))

void *tg_transfer_array(const struct tg_route *route, void *items, size_t *count, size_t *capacity,
                        size_t item_size);

struct tg_tasks {
    size_t count;
    void *context;
    /* On any thread of any process. It keeps its result apart from those of other tasks. */
    bool (*run)(void *context, size_t task);
    /* Brings the result of a task that succeeded to the leader. */
    void (*transfer)(void *context, size_t task, const struct tg_route *route);
    /* On the leader, in order. */
    bool (*take)(void *context, size_t task);
    bool are_for_leader; /* other processes lack something that they need */
};

/* Messages appear as if the tasks had run in order, up to the first that failed. */
bool tg_team_work(const struct tg_team *team, const struct tg_tasks *tasks);

/* For team.c and team_work.c alone: keeps this thread's messages there, or with NULL prints them. Returns
 * where they went before. */
struct tg_bytes *tg_team_hold_messages(struct tg_bytes *messages);

#endif
