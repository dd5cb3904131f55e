#include "runtime/polls.h"

#include "runtime/entry.h"
#include "runtime/record.h"

enum {
    /* A program that tests each of its requests between pieces of work makes fewer polls in a row. */
    POLLS_OF_A_SPIN = 1024,
    UNTIMED_POLLS = 63,
};

static bool has_paused(const struct tg_polls *polls, int64_t now)
{
    return now - polls->end > TG_POLLING_GAP * (1 + polls->untimed);
}

void tg_polls_end(struct tg_thread *thread)
{
    struct tg_polls *polls = &thread->polls;
    struct tg_new_arg count = {TG_KEY_COUNT, TG_ARG_INTEGER, polls->count + polls->untimed};
    if (polls->count > 0 && tg_enter_to_record()) {
        tg_record_event(polls->window_step,
                        &(struct tg_new_event){.kind = TG_MPI_CALL,
                                               .flags = TG_EVENT_EMPTY_POLL,
                                               .label = {tg_call_name(polls->call), &count, 1},
                                               .start = polls->start,
                                               .end = polls->end});
        tg_leave();
    }
    polls->count = polls->untimed = polls->untimed_left = 0;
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
                                   .since_pause = did_more ? polls->since_pause : 0,
                                   .record = tg_polls_end};
        return false;
    }
    if (polls->count == 0) {
        polls->start = start;
        polls->call = call;
    }
    polls->count += 1 + polls->untimed;
    /* A poll that yields the processor is slow enough to be timed. */
    polls->since_pause = end - start > TG_POLLING_GAP ? 0 : polls->since_pause + 1 + polls->untimed;
    polls->end = end;
    polls->untimed = 0;
    polls->untimed_left = polls->since_pause >= POLLS_OF_A_SPIN ? UNTIMED_POLLS : 0;
    return true;
}

int64_t tg_polls_end_untimed(struct tg_thread *thread)
{
    /* The time may have gone into the call or into work before it. The next polls are timed, and will tell.
     */
    if (has_paused(&thread->polls, tg_stamp()))
        thread->polls.since_pause = 0;
    tg_polls_end(thread);
    return thread->polls.end;
}
