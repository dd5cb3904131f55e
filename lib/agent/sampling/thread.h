/* Samples one thread of the rank.
 *
 * Its running stacks come from a perf event, which needs no help from the agent. A look reads the scheduler's
 * accounts and the thread's state, and takes its stack if it is blocked. Waking the agent costs more than a
 * sample does, so looks are frequent only while they can find something:
 *
 *     the thread                                   is looked at
 *     records events, and has lately blocked       at the sampling rate
 *     records events, has no perf event, and       at the sampling rate
 *       runs Python or has waited for a core
 *     otherwise records events, or is busy         whenever the sampler wakes for a look
 *     is idle                                      ever less often, down to twice a second
 *
 * Under --capture monitor, a helper thread without Python that uses little CPU time counts as idle. */
#ifndef TG_AGENT_SAMPLING_THREAD_H
#define TG_AGENT_SAMPLING_THREAD_H

#include "agent/sampling/accounts.h"
#include "agent/sampling/harvest.h"
#include "agent/stacks/perf.h"
#include "agent/stacks/python.h"

/* What all sampled threads of the rank share. */
struct tg_sampling {
    const struct tg_control *control;
    struct tg_harvest harvest;
    int64_t period;
    bool takes_stacks, keeps_times;
    int perf_refusal; /* The system refused a recording thread's perf event with this errno, or it is 0. */
};

/* What the threads of one process share. Both pointers are NULL unless stacks are taken. */
struct tg_sampled_code {
    struct tg_address_space *space;
    struct tg_python *python;
};

struct tg_sampled_thread {
    struct tg_harvested_thread identity;
    bool records;     /* It has called the tracer. */
    bool runs_python; /* It has had Python frames. Most threads of a process with an interpreter never do. */
    bool has_ended;
    int schedstat, stat, syscall;
    struct tg_perf perf;
    bool perf_was_tried;
    int64_t period, samples_of_period;
    int64_t
        carried; /* The next sample also stands for this CPU time, which a change of period has cut off. */

    struct tg_accounts accounts;
    int64_t sleeps; /* The count of its voluntary switches, when that was last read. */
    int64_t sleeps_read_at, crowded_until;
    int64_t looked_at, rests_until, busy_until, blocks_until;
    int64_t running, runnable; /* These are sums for the sampler, which resets them. */

    /* The last look found the thread in this state. A blocked thread keeps its stack until it runs again. */
    enum tg_sample_state state;
    TG_ARRAY(uint64_t) blocked_stack;
};

/* Returns false if the thread has ended, or its files cannot be opened. */
bool tg_sampled_thread_open(struct tg_sampled_thread *thread, pid_t process, pid_t id, int64_t now);
void tg_sampled_thread_close(struct tg_sampled_thread *thread, struct tg_sampling *sampling);

/* Harvests the stacks that the perf event has taken. */
void tg_drain_thread(struct tg_sampled_thread *thread, struct tg_sampled_code code,
                     struct tg_sampling *sampling);

/* Looks at the thread, unless it is idle and need not be looked at yet. */
void tg_look_at_thread(struct tg_sampled_thread *thread, struct tg_sampled_code code,
                       struct tg_sampling *sampling);

/* Harvests all the thread's time up to now. It takes no sample, since this moment is not a random one. */
void tg_settle_thread(struct tg_sampled_thread *thread, struct tg_sampling *sampling);

static inline bool tg_needs_frequent_looks(const struct tg_sampled_thread *thread, int64_t now)
{
    bool needs_samples = !thread->perf.ring && (thread->runs_python || now < thread->crowded_until);
    return thread->records && (needs_samples || now < thread->blocks_until);
}

#endif
