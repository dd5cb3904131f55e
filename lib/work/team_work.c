/* Runs a team's tasks. They go to the processes round-robin, and within a process to whichever thread
 * is free. The calling thread brings their outcomes to the leader, in order. It runs tasks itself only if
 * it has started no threads. */
#include <pthread.h>

#include "work/progress.h"
#include "work/team.h"

struct outcome {
    struct tg_bytes messages;
    bool has_ended, has_succeeded;
};

struct work {
    const struct tg_team *team;
    const struct tg_tasks *tasks;
    size_t stride; /* between this process's tasks */
    int started_threads;

    pthread_mutex_t lock;
    pthread_cond_t ended;
    size_t next; /* the next task to start; set to the tasks' count to stop the threads */
    bool has_progress_reporter;
    struct outcome *outcomes;
};

/* What the leader tells another process. */
enum instruction {
    SEND_NEXT,
    ALL_SUCCEEDED,
    ONE_FAILED,
};

/* The caller holds the lock, which is released while the task runs. */
static void run_next(struct work *work)
{
    size_t task = work->next;
    struct outcome *outcome = &work->outcomes[task];
    work->next += work->stride;
    pthread_mutex_unlock(&work->lock);
    bool prints_at_once = work->started_threads == 0 && tg_team_leads(work->team);
    struct tg_bytes *before = tg_team_hold_messages(prints_at_once ? NULL : &outcome->messages);
    outcome->has_succeeded = work->tasks->run(work->tasks->context, task);
    tg_team_hold_messages(before);
    pthread_mutex_lock(&work->lock);
    outcome->has_ended = true;
    if (!outcome->has_succeeded)
        work->next = work->tasks->count;
    pthread_cond_signal(&work->ended);
}

static void *run_tasks(void *context)
{
    struct work *work = context;
    pthread_mutex_lock(&work->lock);
    if (work->has_progress_reporter)
        tg_progress_ignore_this_thread();
    work->has_progress_reporter = true;
    while (work->next < work->tasks->count)
        run_next(work);
    pthread_mutex_unlock(&work->lock);
    return NULL;
}

static void await(struct work *work, size_t task)
{
    pthread_mutex_lock(&work->lock);
    if (work->started_threads == 0)
        run_next(work);
    while (!work->outcomes[task].has_ended)
        pthread_cond_wait(&work->ended, &work->lock);
    pthread_mutex_unlock(&work->lock);
}

static void transfer_outcome(struct work *work, size_t task, const struct tg_route *route)
{
    struct outcome *outcome = &work->outcomes[task];
    tg_transfer(route, &outcome->has_succeeded, sizeof outcome->has_succeeded);
    TG_TRANSFER_ARRAY(route, outcome->messages);
    if (outcome->has_succeeded)
        work->tasks->transfer(work->tasks->context, task, route);
}

static bool lead(struct work *work)
{
    const struct tg_tasks *tasks = work->tasks;
    bool succeeded = true;
    for (size_t task = 0; succeeded && task < tasks->count; task++) {
        int owner = (int)(task % work->stride);
        if (owner == 0) {
            await(work, task);
        } else {
            tg_transfer(&(struct tg_route){work->team, owner}, &(enum instruction){SEND_NEXT},
                        sizeof(enum instruction));
            transfer_outcome(work, task, &(struct tg_route){work->team, owner, true});
        }
        const struct outcome *outcome = &work->outcomes[task];
        if (outcome->messages.count > 0)
            tg_progress_interrupt(outcome->messages.items, outcome->messages.count);
        succeeded = outcome->has_succeeded && tasks->take(tasks->context, task);
    }
    struct tg_route broadcast = tg_team_broadcast_route(work->team);
    tg_transfer(&broadcast, &(enum instruction){succeeded ? ALL_SUCCEEDED : ONE_FAILED},
                sizeof(enum instruction));
    return succeeded;
}

static bool follow(struct work *work)
{
    struct tg_route broadcast = tg_team_broadcast_route(work->team);
    for (size_t task = (size_t)work->team->member;; task += work->stride) {
        enum instruction instruction = ONE_FAILED;
        tg_transfer(&broadcast, &instruction, sizeof instruction);
        if (instruction != SEND_NEXT)
            return instruction == ALL_SUCCEEDED;
        await(work, task);
        transfer_outcome(work, task, &(struct tg_route){work->team, 0});
    }
}

bool tg_team_work(const struct tg_team *team, const struct tg_tasks *tasks)
{
    struct work work = {team,
                        tasks,
                        tasks->are_for_leader ? 1 : (size_t)team->others + 1,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .ended = PTHREAD_COND_INITIALIZER,
                        .next = tasks->are_for_leader && team->member ? tasks->count : (size_t)team->member,
                        .outcomes = tg_allocate(tasks->count, sizeof *work.outcomes)};
    size_t wanted = TG_MIN((size_t)team->threads, tasks->count);
    wanted = wanted == 1 && team->others == 0 ? 0 : wanted;
    pthread_t *threads = tg_allocate(wanted, sizeof *threads);
    pthread_mutex_lock(&work.lock);
    while ((size_t)work.started_threads < wanted &&
           pthread_create(&threads[work.started_threads], NULL, run_tasks, &work) == 0)
        work.started_threads++;
    pthread_mutex_unlock(&work.lock);

    bool succeeded = tg_team_leads(team) ? lead(&work) : follow(&work);

    pthread_mutex_lock(&work.lock);
    work.next = tasks->count;
    pthread_mutex_unlock(&work.lock);
    for (int i = 0; i < work.started_threads; i++)
        pthread_join(threads[i], NULL);
    for (size_t task = 0; task < tasks->count; task++)
        free(work.outcomes[task].messages.items);
    free(work.outcomes);
    free(threads);
    return succeeded;
}
