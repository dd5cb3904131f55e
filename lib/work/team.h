/* A team is the threads, and under mpirun the processes, that share a long command's work. The command's
 * result and its messages are the same for any team.
 *
 *     process 0, the leader   runs tasks 0, n, 2n, ...   takes all results in order, and alone prints
 *     process 1               runs tasks 1, n + 1, ...   sends results and messages to the leader
 *     ...
 *
 * Within a process, each task goes to whichever thread is free. The caller owns the tg_team. */
#ifndef TG_WORK_TEAM_H
#define TG_WORK_TEAM_H

#include "core/array.h"

/* A zeroed team is one thread of one process. */
struct tg_team {
    int threads;
    /* `member` is this process's index, and `others` is the number of processes less one. */
    int member, others;
    const struct tg_team_link *link;
};

/* Returns a hash of the working folder and the arguments, which is equal in processes that run the same
 * command. */
uint64_t tg_team_hash_command(int argc, char *const *argv);

/* Returns a team within this process, which needs no tg_team_close. With 0 threads it chooses their
 * number. */
struct tg_team tg_team_of_threads(int threads);

/* Forms a team with the other processes that a launcher has started, if all pass the same hash. Otherwise
 * this process works alone. With 0 threads it chooses their number. Returns false on failure, after logging
 * why. */
bool tg_team_open(struct tg_team *team, int threads, uint64_t command_hash);

/* Ends the team, and returns whether all its processes succeeded. */
bool tg_team_close(struct tg_team *team, bool succeeded);

static inline bool tg_team_leads(const struct tg_team *team)
{
    return team->member == 0;
}

/* The calls below are collective: the processes that they involve must make them in the same order. */

/* Returns whether all processes succeeded. If the leader did and others did not, it prints what the first of
 * those logged. */
bool tg_team_agree(const struct tg_team *team, bool succeeded);

/* Returns whether all processes passed the same value. */
bool tg_team_all_have(const struct tg_team *team, uint64_t value);

/* One process's end of a transfer. tg_transfer sends or receives as the route says, so one function can list
 * the data for both ends. */
struct tg_route {
    const struct tg_team *team;
    int peer; /* or TG_EVERY_OTHER */
    bool receives;
};

#define TG_EVERY_OTHER (-1)

/* Returns this process's end of a transfer from the leader to all the others. */
struct tg_route tg_team_broadcast_route(const struct tg_team *team);

void tg_transfer(const struct tg_route *route, void *data, size_t size);

/* The receiver's array gets new storage. What it pointed to before is not freed. */
#define TG_TRANSFER_ARRAY(route, array) \
    ((array).items = \
         tg_transfer_array(route, (array).items, &(array).count, &(array).capacity, sizeof *(array).items))

void *tg_transfer_array(const struct tg_route *route, void *items, size_t *count, size_t *capacity,
                        size_t item_size);

struct tg_tasks {
    size_t count;
    void *context;
    /* This runs a task, on any thread of any process. It must keep its result apart from those of other
     * tasks. */
    bool (*run)(void *context, size_t task);
    /* This moves the result of a task that succeeded in another process to the leader. */
    void (*transfer)(void *context, size_t task, const struct tg_route *route);
    /* This uses a task's result. It is called on the leader, in the order of the tasks. */
    bool (*take)(void *context, size_t task);
    bool are_for_leader; /* only the leader can run them, for example because they read a pipe */
};

/* Runs the tasks, and returns whether all succeeded. Messages appear as if the tasks had run in order, up to
 * the first that failed. */
bool tg_team_work(const struct tg_team *team, const struct tg_tasks *tasks);

/* This is private to team.c and team_work.c. It collects this thread's log messages in `messages` or, with
 * NULL, prints them. Returns where they went before. */
struct tg_bytes *tg_team_hold_messages(struct tg_bytes *messages);

#endif
