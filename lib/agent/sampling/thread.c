#include "agent/sampling/thread.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/sampling/file_io.h"
#include "core/clock.h"

#define LONGEST_REST (500 * TG_MILLISECOND)
/* A thread counts as busy, or as one that blocks, for this long after it has last been so. */
#define MEMORY (2 * TG_SECOND)
/* A ring holds the samples of this much CPU time. */
#define BACKLOG (160 * TG_MILLISECOND)
/* Python's frames are read after the native stack was taken, and may have changed if more time has passed. */
#define LONGEST_JOIN (500 * TG_MICROSECOND)
#define NEGLIGIBLE_TIME (200 * TG_MICROSECOND)
#define SLEEP_CHECK_INTERVAL (300 * TG_MILLISECOND)
/* A shorter interval is judged as if it were this long, so that one small event does not count. */
#define SHORTEST_SPELL (50 * TG_MILLISECOND)

enum {
    NOTABLE_PART = 50, /* A thread is busy, or blocks, if it does so for one part in this many of its time. */
    CROWDED_PART = 10, /* It is crowded if it waits for a core for one part in this many. */
    MINOR_PART = 5,
    SAMPLES_OF_A_PERIOD = 16,
    WEIGHT_GRAIN = 1 << 16,
};

static bool read_schedstat(const struct tg_sampled_thread *thread, struct tg_schedstat *counts)
{
    char text[80], *rest;
    if (!tg_reread(thread->schedstat, text, sizeof text))
        return false;
    counts->running = strtoll(text, &rest, 10);
    counts->runnable = strtoll(rest, &rest, 10);
    counts->slices = strtoll(rest, &rest, 10);
    return true;
}

/* Returns the letter of the thread's state, and notes its name. The name may hold any character. */
static char read_state(struct tg_sampled_thread *thread)
{
    char text[96];
    tg_reread(thread->stat, text, sizeof text);
    char *name = strchr(text, '('), *end = strrchr(text, ')');
    if (!name || !end || !end[1])
        return 'X';
    *end = '\0';
    tg_copy_text(thread->identity.name, sizeof thread->identity.name, name + 1);
    return end[2];
}

/* Says whether the thread has given up its core of its own accord since this was last asked. */
static bool has_more_sleeps(struct tg_sampled_thread *thread)
{
    static const char key[] = "\nvoluntary_ctxt_switches:";
    char text[8192];
    tg_read_start_of(
        tg_path_format("/proc/%d/task/%d/status", thread->identity.process, thread->identity.id).text, text,
        sizeof text);
    const char *line = strstr(text, key);
    int64_t before = thread->sleeps;
    thread->sleeps = line ? strtoll(line + strlen(key), NULL, 10) : before;
    return thread->sleeps != before;
}

static void close_files(const struct tg_sampled_thread *thread)
{
    const int files[] = {thread->schedstat, thread->stat, thread->syscall};
    for (size_t i = 0; i < TG_COUNT(files); i++)
        if (files[i] >= 0)
            close(files[i]);
}

bool tg_sampled_thread_open(struct tg_sampled_thread *thread, pid_t process, pid_t id, int64_t now)
{
    *thread = (struct tg_sampled_thread){{process, id},
                                         .schedstat = tg_open_thread_file(process, id, "schedstat"),
                                         .stat = tg_open_thread_file(process, id, "stat"),
                                         .syscall = tg_open_thread_file(process, id, "syscall"),
                                         .looked_at = now,
                                         .blocks_until = now + MEMORY / 8};
    struct tg_schedstat counts;
    if (!read_schedstat(thread, &counts) || strchr("XZ", read_state(thread))) {
        close_files(thread);
        return false;
    }
    tg_accounts_begin(&thread->accounts, counts, now);
    has_more_sleeps(thread);
    return true;
}

static void harvest_time(const struct tg_sampled_thread *thread, struct tg_sampling *sampling,
                         struct tg_thread_time time)
{
    if (sampling->keeps_times)
        tg_harvest_time(&sampling->harvest, sampling->control, &thread->identity, time);
}

void tg_sampled_thread_close(struct tg_sampled_thread *thread, struct tg_sampling *sampling)
{
    harvest_time(thread, sampling, thread->accounts.latest);
    tg_perf_close(&thread->perf);
    close_files(thread);
    free(thread->blocked_stack.items);
}

static void harvest_sample(const struct tg_sampled_thread *thread, struct tg_sampling *sampling,
                           struct tg_sample sample, const uint64_t *spots, size_t depth)
{
    if (sample.weight > 0)
        tg_harvest_sample(&sampling->harvest, sampling->control, &thread->identity, sample, spots, depth);
}

static bool join(struct tg_sampled_thread *thread, struct tg_sampled_code code, struct tg_stack *stack)
{
    bool joined = code.python && tg_python_join(code.python, thread->identity.id, stack);
    thread->runs_python |= joined;
    return joined;
}

/* Python's present frames alone are as good a sample as an old one, as long as the thread still runs. */
static void renew(struct tg_sampled_thread *thread, struct tg_sampled_code code, struct tg_stack *stack,
                  int64_t *time)
{
    struct tg_stack present;
    present.depth = 0;
    if (!join(thread, code, &present))
        return;
    bool runs = read_state(thread) == 'R';
    *stack = present;
    stack->depth = runs ? stack->depth : 0;
    *time = runs ? tg_now() : *time;
}

/* With a fixed period, a loop of nearly that length would be sampled at the same point again and again. */
static void vary_period(struct tg_sampled_thread *thread, const struct tg_sampling *sampling,
                        int64_t last_sample)
{
    int64_t now = tg_now(), spread = sampling->period / 2;
    int64_t period =
        sampling->period - spread / 2 + (int64_t)(tg_hash_mix(0, (uint64_t)now) % (uint64_t)spread);
    period = period / WEIGHT_GRAIN * WEIGHT_GRAIN;
    if (!tg_perf_set_period(&thread->perf, period))
        return;
    /* A thread whose next sample is overdue has been off its core, and is taken to be halfway there. */
    int64_t passed = now - last_sample < thread->period ? now - last_sample : thread->period / 2;
    thread->carried = passed / WEIGHT_GRAIN * WEIGHT_GRAIN;
    thread->period = period;
    thread->samples_of_period = 0;
}

void tg_drain_thread(struct tg_sampled_thread *thread, struct tg_sampled_code code,
                     struct tg_sampling *sampling)
{
    struct tg_stack stack;
    bool is_first = true;
    int64_t time;
    for (; tg_perf_next(&thread->perf, code.space, &stack, &time); is_first = false) {
        if (thread->runs_python && tg_now() - time <= LONGEST_JOIN)
            join(thread, code, &stack);
        else if (thread->runs_python || is_first)
            renew(thread, code, &stack, &time);
        harvest_sample(thread, sampling,
                       (struct tg_sample){time, thread->period + thread->carried, .state = TG_RUNNING},
                       stack.spots, stack.depth);
        thread->carried = 0;
        thread->samples_of_period++;
    }
    if (!is_first && thread->samples_of_period >= SAMPLES_OF_A_PERIOD)
        vary_period(thread, sampling, time);
}

static void try_perf(struct tg_sampled_thread *thread, struct tg_sampled_code code,
                     struct tg_sampling *sampling)
{
    if (!sampling->takes_stacks || thread->perf_was_tried || sampling->perf_refusal)
        return;
    thread->perf_was_tried = true;
    thread->period = sampling->period;
    join(thread, code, &(struct tg_stack){0});
    if (!tg_perf_open(&thread->perf, thread->identity.id, sampling->period,
                      (size_t)(BACKLOG / sampling->period), code.python != NULL) &&
        thread->records && errno != ESRCH)
        sampling->perf_refusal = errno;
}

/* Counting the sleeps is costly. Unless much time has just gone missing, that is done only now and then. */
static bool slept_between_looks(struct tg_sampled_thread *thread, struct tg_schedstat counts, int64_t now)
{
    const struct tg_accounts *accounts = &thread->accounts;
    int64_t uncounted = tg_uncounted_time(accounts, counts, now);
    if (counts.slices == accounts->counted.slices || uncounted <= NEGLIGIBLE_TIME)
        return false;
    int64_t newly = uncounted - tg_uncounted_time(accounts, accounts->counted, thread->looked_at);
    if (newly <= TG_MAX(NEGLIGIBLE_TIME, (now - thread->looked_at) / NOTABLE_PART) &&
        now - thread->sleeps_read_at < SLEEP_CHECK_INTERVAL)
        return false;
    thread->sleeps_read_at = now;
    return has_more_sleeps(thread);
}

/* Brings the accounts up to date. Returns the letter of the thread's state, or 0 if it is blocked and has not
 * run since the last look. */
static char account(struct tg_sampled_thread *thread, struct tg_sampling *sampling, int64_t now)
{
    struct tg_accounts *accounts = &thread->accounts;
    struct tg_schedstat counts = accounts->counted, before = counts;
    bool was_blocked = thread->state != TG_RUNNING, lives = read_schedstat(thread, &counts);
    bool stands_still =
        lives && was_blocked && counts.slices == before.slices && counts.running == before.running;
    char state = '\0';
    if (!stands_still)
        state = read_state(thread);
    thread->has_ended = !lives || state == 'X' || state == 'Z';
    if (thread->has_ended)
        return 'X';
    bool has_slept = was_blocked || state != 'R' || slept_between_looks(thread, counts, now);
    harvest_time(thread, sampling, tg_accounts_advance(accounts, counts, has_slept, now));
    thread->running += counts.running - before.running;
    thread->runnable += counts.runnable - before.runnable;
    if (NOTABLE_PART * (counts.running - before.running) > TG_MAX(now - thread->looked_at, SHORTEST_SPELL))
        thread->busy_until = now + MEMORY;
    if (has_slept &&
        NOTABLE_PART * accounts->latest.blocked > TG_MAX(accounts->latest.duration, SHORTEST_SPELL))
        thread->blocks_until = now + MEMORY;
    if (CROWDED_PART * accounts->latest.runnable > TG_MAX(accounts->latest.duration, SHORTEST_SPELL))
        thread->crowded_until = now + MEMORY;
    return state;
}

void tg_settle_thread(struct tg_sampled_thread *thread, struct tg_sampling *sampling)
{
    struct tg_thread_time *latest = &thread->accounts.latest;
    /* The thread has run, so the stack with which it was last blocked is outdated. */
    if (account(thread, sampling, tg_now()))
        thread->state = TG_RUNNING;
    harvest_time(thread, sampling, *latest);
    *latest = (struct tg_thread_time){.start = latest->start + latest->duration};
}

static void take_blocked_stack(struct tg_sampled_thread *thread, struct tg_sampled_code code, char state)
{
    struct tg_stack stack;
    struct tg_system_call call;
    bool is_read =
        code.space && tg_blocked_stack(thread->identity.process, thread->syscall, code.space, &stack, &call);
    bool has_woken = code.space && !is_read && errno == EAGAIN;
    stack.depth = is_read ? stack.depth : 0;
    if (!has_woken)
        join(thread, code, &stack);
    thread->blocked_stack.count = 0;
    for (size_t i = 0; i < stack.depth; i++)
        TG_APPEND(thread->blocked_stack, stack.spots[i]);
    thread->state = tg_waits_for_a_file(thread->identity.process, state, is_read ? &call : NULL)
                        ? TG_BLOCKED_IN_IO
                        : TG_BLOCKED;
}

/* A look cannot tell whether a thread runs or waits for a core, so its sample gets the share that was
 * running. */
static void sample_without_perf(struct tg_sampled_thread *thread, struct tg_sampled_code code,
                                struct tg_sampling *sampling, struct tg_sample sample)
{
    const struct tg_thread_time *latest = &thread->accounts.latest;
    struct tg_stack stack;
    stack.depth = 0;
    join(thread, code, &stack);
    if (latest->runnable > 0)
        sample.weight = (int64_t)((double)sample.weight * (double)latest->running /
                                  (double)(latest->running + latest->runnable)) /
                        WEIGHT_GRAIN * WEIGHT_GRAIN;
    if (thread->records || stack.depth > 0)
        harvest_sample(thread, sampling, sample, stack.spots, stack.depth);
}

/* Such a thread, like one of gloo's, runs none of the program's own code, and is seldom on a core. */
static bool is_minor_helper(const struct tg_sampled_thread *thread, const struct tg_sampling *sampling)
{
    const struct tg_thread_time *latest = &thread->accounts.latest;
    return tg_is_monitored(sampling->control) && thread->identity.id != thread->identity.process &&
           !thread->runs_python && MINOR_PART * latest->running < latest->duration;
}

void tg_look_at_thread(struct tg_sampled_thread *thread, struct tg_sampled_code code,
                       struct tg_sampling *sampling)
{
    int64_t now = tg_now(), elapsed = now - thread->looked_at;
    if (now < thread->rests_until && (!thread->records || tg_is_monitored(sampling->control)))
        return;
    char state = account(thread, sampling, now);
    if (thread->has_ended)
        return;
    bool is_active = thread->records || now < thread->busy_until;
    bool had_perf = thread->perf.ring != NULL;
    if (is_active)
        try_perf(thread, code, sampling);
    thread->looked_at = now;
    thread->rests_until =
        is_active && !is_minor_helper(thread, sampling) ? 0 : now + TG_MIN(2 * elapsed, LONGEST_REST);

    struct tg_sample sample = {now, (elapsed + WEIGHT_GRAIN / 2) / WEIGHT_GRAIN * WEIGHT_GRAIN};
    if (state == 'R') {
        thread->state = TG_RUNNING;
        if (!had_perf)
            sample_without_perf(thread, code, sampling, sample);
        return;
    }
    if (state)
        take_blocked_stack(thread, code, state);
    /* After a long pause, one look would otherwise stand for more than the thread was blocked. */
    if (elapsed > 4 * sampling->period)
        sample.weight = TG_MIN(sample.weight, thread->accounts.latest.blocked / WEIGHT_GRAIN * WEIGHT_GRAIN);
    sample.state = thread->state;
    harvest_sample(thread, sampling, sample, thread->blocked_stack.items, thread->blocked_stack.count);
}
