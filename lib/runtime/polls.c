#include "runtime/polls.h"

#include "runtime/entry.h"
#include "runtime/record.h"

enum {
    /* A program that tests each of its requests between pieces of work makes fewer polls in a row. */
    POLLS_OF_A_SPIN = 256,
    UNTIMED_POLLS = 63,
};

/* A loop that only polls leaves less than this between its calls, even in Python or with a sched_yield. */
#define LOOP_OVERHEAD TG_MICROSECOND

static bool has_paused(const struct tg_polls *polls, int64_t now)
{
    return now - polls->end > TG_POLLING_GAP * (1 + polls->untimed);
}

/* A spin is interrupted now and then, so one pause does not undo all that it has earned. */
static int64_t credit_after_pause(const struct tg_polls *polls)
{
    return TG_MIN(polls->credit / 2, (int64_t)4 * POLLS_OF_A_SPIN);
}

static bool is_amid_work(const struct tg_poll_run *run)
{
    return run->between > LOOP_OVERHEAD * run->count;
}

/* Polls amid work make an event that is only as long as they are together, so that the rest stays work. */
static void record(const struct tg_polls *polls, const struct tg_poll_run *run)
{
    struct tg_new_arg args[] = {{TG_KEY_COUNT, TG_ARG_INTEGER, run->count},
                                {TG_KEY_AMID_WORK, TG_ARG_INTEGER, 1}};
    if (run->count == 0 || !tg_enter_to_record())
        return;
    bool works = is_amid_work(run);
    enum tg_call_name call = polls->is_blind ? TG_CALL_MPI_Win_sync : polls->call;
    tg_record_event(
        polls->window_step,
        &(struct tg_new_event){.kind = TG_MPI_CALL,
                               .flags = polls->is_blind ? 0 : TG_EVENT_EMPTY_POLL,
                               .label = {tg_call_name(call), args, works ? 2 : 1},
                               .start = works ? TG_MIN(run->start + run->between, run->end) : run->start,
                               .end = run->end,
                               .site = call == polls->call ? polls->site : 0});
    tg_leave();
}

/* A change between spinning and working ends the event, unless it shows only in a last few polls. */
static void join_latest(struct tg_polls *polls)
{
    struct tg_poll_run *earlier = &polls->earlier, *latest = &polls->latest;
    if (earlier->count == 0 ||
        (latest->count > UNTIMED_POLLS && is_amid_work(earlier) != is_amid_work(latest))) {
        record(polls, earlier);
        *earlier = *latest;
    } else if (latest->count > 0) {
        *earlier = (struct tg_poll_run){earlier->count + latest->count, earlier->start, latest->end,
                                        earlier->between + latest->between};
    }
    *latest = (struct tg_poll_run){0};
}

void tg_polls_end(struct tg_thread *thread)
{
    struct tg_polls *polls = &thread->polls;
    join_latest(polls);
    polls->earlier.count += polls->untimed;
    record(polls, &polls->earlier);
    polls->earlier = (struct tg_poll_run){0};
    polls->untimed = polls->untimed_left = 0;
    polls->is_pending = polls->is_blind = false;
}

bool tg_polls_merge(struct tg_thread *thread, uint64_t window_step, enum tg_call_name call, int64_t start,
                    int64_t end)
{
    struct tg_polls *polls = &thread->polls;
    bool did_more = window_step != polls->window_step || thread->live->moves != polls->moves;
    if (did_more || has_paused(polls, start)) {
        tg_polls_end(thread);
        *polls = (struct tg_polls){.window_step = window_step,
                                   .moves = thread->live->moves,
                                   .end = end,
                                   .credit = did_more ? polls->credit : credit_after_pause(polls),
                                   .record = tg_polls_end};
        return false;
    }
    int64_t count = 1 + polls->untimed;
    if (polls->latest.count == 0)
        polls->latest.start = polls->end;
    polls->latest.count += count;
    polls->latest.end = end;
    polls->latest.between += polls->untimed ? 0 : start - polls->end;
    if (polls->latest.count > UNTIMED_POLLS)
        join_latest(polls);
    if (!polls->is_pending)
        polls->call = call;
    polls->is_pending = true;
    polls->is_blind |= call == TG_CALL_MPI_Win_sync;
    /* Polls that yield the processor, or that have work between them, are slow enough to be timed. */
    bool is_slow = end - polls->end > LOOP_OVERHEAD * count;
    polls->credit = is_slow ? credit_after_pause(polls) : polls->credit + count;
    polls->end = end;
    polls->untimed = 0;
    polls->untimed_left = !is_slow && polls->credit >= POLLS_OF_A_SPIN ? UNTIMED_POLLS : 0;
    return true;
}

int64_t tg_polls_end_untimed(struct tg_thread *thread)
{
    /* The time may have gone into the call or into work before it. The next polls are timed, and will tell.
     */
    if (has_paused(&thread->polls, tg_stamp()))
        thread->polls.credit = 0;
    tg_polls_end(thread);
    return thread->polls.end;
}
