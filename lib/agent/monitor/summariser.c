#include "agent/monitor/summariser.h"

#include <string.h>

#include "analysis/known_names.h"
#include "analysis/steps.h"
#include "core/clock.h"
#include "runtime/control/windows.h"

enum {
    MAX_WAITING_SLICES = 1 << 18,
    MAX_WAITING_TIMES = 1 << 14,
    /* An entry of the activity stack has a slice's priority in the top bits, and its account below. */
    PRIORITY_SHIFT = 30,
    ACCOUNT_MASK = (1 << PRIORITY_SHIFT) - 1,
};

/* A slice hides those of a lower priority inside it, as in the verdict's graph. */
enum priority {
    COUNTS_ONLY, /* It names no time. */
    PHASE,
    USERS_RANGE,
    COMMUNICATION,
};

#define LAST_POSTED UINT32_MAX /* This stands for the account of the thread's latest operation. */

struct tg_waiting_slice {
    int64_t start, end;
    uint32_t thread, account;
    uint16_t operations;
    uint8_t priority;
    bool is_on_gpu, is_collection;
};

struct tg_step_begin {
    int64_t step, time;
};

void tg_summariser_free(struct tg_summariser *summariser)
{
    tg_step_tally_free(&summariser->tally);
    free(summariser->slices.items);
    free(summariser->times.items);
    free(summariser->stack.open.items);
    free(summariser->steps.items);
}

void tg_summariser_follow_steps(struct tg_summariser *summariser)
{
    const struct tg_window_state *windows = &summariser->control->windows;
    int64_t count = windows->change_count, now = tg_now();
    int64_t begun = summariser->read_at ? count - summariser->changes_read : 0;
    summariser->read_by =
        begun > 1 ? now + (now - summariser->read_at) / begun * (TG_HISTORY / 4) : INT64_MAX;
    summariser->read_at = now;
    /* The program may be replacing the oldest. */
    int64_t first = TG_MAX(summariser->changes_read, count - TG_HISTORY / 8 * 7);
    for (int64_t i = first; i < count; i++) {
        struct tg_window_step_change change = windows->changes[i % TG_HISTORY];
        if (tg_step_of(change.window_step) == TG_NONE || change.time < summariser->not_before ||
            !tg_is_near(change.time, summariser->control->setup.started))
            continue;
        if (summariser->steps.count > 0 && i > summariser->changes_read && i == first)
            summariser->missed_steps += i - summariser->changes_read + 1;
        TG_APPEND(summariser->steps, (struct tg_step_begin){tg_step_of(change.window_step), change.time});
        summariser->has_steps = true;
    }
    summariser->changes_read = count;
}

/* What is known of one batch's names and communicators. Each entry is 0 until it is needed. */
struct reader {
    struct tg_summariser *summariser;
    const struct tg_batch *batch;
    struct tg_step_marking marking;
    uint32_t *of_name, *of_communicator;
};

#define FRAMEWORKS_RANGE (UINT32_MAX - 1)

static uint32_t account_of_name(struct reader *reader, const struct tg_item *item)
{
    uint32_t *account = &reader->of_name[item->event->name];
    if (*account == 0 && strcmp(item->name, TG_GLOO_WAIT_NAME) == 0)
        *account = LAST_POSTED;
    else if (*account == 0)
        *account = tg_is_frameworks_range(item->name) || tg_is_profiler_step(item->name)
                       ? FRAMEWORKS_RANGE
                       : tg_account_of_work(&reader->summariser->tally, item->name);
    return *account;
}

static void read_operations(struct reader *reader, const struct tg_item *item, struct tg_waiting_slice *slice)
{
    struct tg_step_tally *tally = &reader->summariser->tally;
    const struct tg_operation *first = &reader->batch->operations.items[item->event->first_operation];
    slice->is_on_gpu = reader->batch->communicators.items[first->communicator].library == TG_LIBRARY_NCCL;
    for (const struct tg_operation *next = first; next < first + item->event->operation_count; next++) {
        slice->operations += next->phase & TG_POSTS && slice->operations < UINT16_MAX ? 1 : 0;
        if (next->peer == TG_NONE || slice->is_on_gpu)
            continue;
        if (next->kind == TG_SEND && next->phase & TG_POSTS)
            tg_tally_count_message(tally, TG_SUMMARY_SENT, next->peer, slice->start);
        else if (next->kind == TG_RECEIVE && next->phase & TG_COMPLETES)
            tg_tally_count_message(tally, TG_SUMMARY_RECEIVED, next->peer, slice->end);
    }
    /* I/O in which no other rank takes part is the rank's own work. */
    if (tg_operation_class(first->kind) == TG_CLASS_OWN_IO) {
        slice->account = account_of_name(reader, item);
        return;
    }
    uint32_t *account = &reader->of_communicator[first->communicator];
    if (*account == 0)
        *account = tg_account_of_communication(tally, reader->batch, first->communicator);
    slice->account = *account;
}

/* Returns false for an event that no summary needs. */
static bool classify(struct reader *reader, const struct tg_item *item, struct tg_waiting_slice *slice)
{
    enum tg_event_kind kind = item->event->kind;
    slice->priority = COMMUNICATION;
    if (item->event->operation_count > 0) {
        read_operations(reader, item, slice);
    } else if (kind == TG_MPI_CALL) {
        slice->account = LAST_POSTED;
    } else if (kind == TG_OVERHEAD) {
        slice->account = tg_account_of_kind(&reader->summariser->tally, TG_SUMMARY_TRACER);
    } else if (kind == TG_GARBAGE_COLLECTION) {
        slice->priority = COUNTS_ONLY;
        slice->is_collection = true;
    } else if (kind == TG_RANGE || kind == TG_SPAN) {
        slice->account = account_of_name(reader, item);
        slice->priority = slice->account == LAST_POSTED ? COMMUNICATION
                          : tg_is_phase(item)           ? PHASE
                                                        : USERS_RANGE;
        return slice->account != FRAMEWORKS_RANGE;
    } else {
        return false;
    }
    return true;
}

static void insert(struct tg_summariser *summariser, struct tg_waiting_slice slice)
{
    size_t last = TG_APPEND(summariser->slices, slice);
    struct tg_waiting_slice *all = summariser->slices.items;
    if (last == 0 || all[last - 1].start <= slice.start)
        return;
    size_t place = TG_COUNT_UP_TO(all, last, start, slice.start - 1);
    memmove(all + place + 1, all + place, (last - place) * sizeof *all);
    all[place] = slice;
}

static bool is_followed(const struct tg_summariser *summariser, int64_t thread)
{
    return summariser->thread.process && summariser->thread.id == thread;
}

/* MPI_Init is no part of the job's work, so timed summaries begin with the operation after it. */
static void follow_time(struct tg_summariser *summariser, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    /* The first step's range will say better, but only once it has ended. */
    if (!summariser->thread.process && summariser->has_steps && event->step != TG_NONE &&
        item->track->process == summariser->control->windows.stepping_process)
        summariser->thread = *item->track;
    if (!summariser->thread.process && event->operation_count > 0 && !(event->flags & TG_EVENT_SETUP) &&
        !summariser->has_steps) {
        int64_t start = TG_MAX(event->start, summariser->not_before);
        summariser->thread = *item->track;
        summariser->timed_from =
            start + TG_TIMED_SUMMARY_LENGTH - (start + summariser->to_wall) % TG_TIMED_SUMMARY_LENGTH;
    }
    if (is_followed(summariser, item->track->id))
        summariser->seen_until = TG_MAX(summariser->seen_until, tg_event_end(event));
}

static void add_event(struct reader *reader, const struct tg_item *item)
{
    struct tg_summariser *summariser = reader->summariser;
    const struct tg_event *event = item->event;
    if (item->track->device != TG_NONE)
        return;
    if (event->kind != TG_MPI_CALL && tg_is_step(&reader->marking, item)) {
        pid_t stepping = summariser->control->windows.stepping_process;
        if (item->track->process == stepping && (event->kind == TG_STEP || reader->marking.length > 0)) {
            summariser->thread = *item->track;
            summariser->marked_step = event->step;
            summariser->marked_end = tg_event_end(event);
        }
        return;
    }
    follow_time(summariser, item);
    struct tg_waiting_slice slice = {event->start, tg_event_end(event), (uint32_t)item->track->id};
    if (classify(reader, item, &slice))
        insert(summariser, slice);
}

static void advance(struct tg_summariser *summariser, int64_t until)
{
    for (struct tg_piece piece; tg_activity_next(&summariser->stack, until, &piece);)
        tg_tally_add(&summariser->tally, piece.activity & ACCOUNT_MASK, piece.end - piece.begin);
}

static void add_to(struct tg_summariser *summariser, enum tg_summary_kind kind, int64_t value)
{
    if (value > 0)
        tg_tally_add(&summariser->tally, tg_account_of_kind(&summariser->tally, kind), value);
}

/* A range around many steps arrives only after some of them have been summarised. It would name the time of
 * different steps on different ranks, so it names none. */
static void enter(struct tg_summariser *summariser, const struct tg_waiting_slice *slice, int64_t longest)
{
    bool is_late = slice->start < summariser->stack.time;
    if (slice->priority == COUNTS_ONLY ||
        (slice->priority < COMMUNICATION && (is_late || slice->end - slice->start > longest)))
        return;
    advance(summariser, slice->start);
    if (slice->operations > 0 && summariser->tally.accounts.items[slice->account].kind != TG_SUMMARY_WORK)
        summariser->last_posted = slice->account;
    uint32_t account = slice->account != LAST_POSTED ? slice->account
                       : summariser->last_posted
                           ? summariser->last_posted
                           : tg_account_of_kind(&summariser->tally, TG_SUMMARY_COMMUNICATION);
    if (slice->priority >= tg_activity_current(&summariser->stack) >> PRIORITY_SHIFT)
        tg_activity_enter(&summariser->stack, slice->end,
                          (uint32_t)slice->priority << PRIORITY_SHIFT | account);
}

/* Takes the slices from `*next` on that start before `until`, into a summary that starts at `start`. Other
 * threads count only by what stops this one, or what it cannot see. */
static void take_slices(struct tg_summariser *summariser, size_t *next, int64_t start, int64_t until,
                        int64_t longest)
{
    tg_account_of_kind(&summariser->tally, TG_SUMMARY_WORK);
    advance(summariser, start);
    int64_t operations = 0, on_gpu = 0, collecting = 0;
    for (; *next < summariser->slices.count && summariser->slices.items[*next].start < until; ++*next) {
        const struct tg_waiting_slice *slice = &summariser->slices.items[*next];
        bool is_own = is_followed(summariser, slice->thread);
        if (is_own)
            enter(summariser, slice, longest);
        if (slice->start < start)
            continue;
        operations += is_own || slice->is_on_gpu ? slice->operations : 0;
        on_gpu += slice->is_on_gpu ? slice->operations : 0;
        collecting += slice->is_collection ? slice->end - slice->start : 0;
    }
    advance(summariser, until);
    add_to(summariser, TG_SUMMARY_OPERATIONS, operations);
    add_to(summariser, TG_SUMMARY_GPU_OPERATIONS, on_gpu);
    add_to(summariser, TG_SUMMARY_COLLECTING, collecting);
}

static void drop_slices(struct tg_summariser *summariser, size_t count)
{
    summariser->slices.count -= count;
    if (count > 0)
        memmove(summariser->slices.items, summariser->slices.items + count,
                summariser->slices.count * sizeof *summariser->slices.items);
}

static void take_times(struct tg_summariser *summariser, size_t *next, int64_t start, int64_t end)
{
    double running = 0, runnable = 0, blocked = 0;
    for (; *next < summariser->times.count; ++*next) {
        const struct tg_thread_time *time = &summariser->times.items[*next];
        int64_t overlap = TG_MIN(time->start + time->duration, end) - TG_MAX(time->start, start);
        double share = (double)TG_MAX(overlap, 0) / (double)time->duration;
        running += share * (double)time->running;
        runnable += share * (double)time->runnable;
        blocked += share * (double)time->blocked;
        if (time->start + time->duration > end)
            break;
    }
    /* The accounts are no finer than this, and the lowest bytes would only take room. */
    enum {
        GRAIN = 1 << 12
    };
    add_to(summariser, TG_SUMMARY_RUNNING, (int64_t)running / GRAIN * GRAIN);
    add_to(summariser, TG_SUMMARY_RUNNABLE, (int64_t)runnable / GRAIN * GRAIN);
    add_to(summariser, TG_SUMMARY_BLOCKED, (int64_t)blocked / GRAIN * GRAIN);
}

static void drop_times(struct tg_summariser *summariser, size_t count)
{
    summariser->times.count -= count;
    if (count > 0)
        memmove(summariser->times.items, summariser->times.items + count,
                summariser->times.count * sizeof *summariser->times.items);
}

/* These say how many of the waiting slices and times have been used. */
struct cursor {
    size_t slice, time;
};

/* Discards the time before a summary that does not follow another. */
static void skip_to(struct tg_summariser *summariser, struct cursor *cursor, int64_t start)
{
    if (summariser->stack.started && summariser->stack.time >= start)
        return;
    take_slices(summariser, &cursor->slice, start, start, 0);
    tg_tally_close(&summariser->tally, TG_NONE, start, start, false);
}

static void summarise_one(struct tg_summariser *summariser, struct cursor *cursor, struct tg_step_begin begin,
                          int64_t end, bool is_wanted)
{
    skip_to(summariser, cursor, begin.time);
    take_slices(summariser, &cursor->slice, begin.time, end,
                begin.step == TG_NONE ? INT64_MAX : 2 * (end - begin.time));
    take_times(summariser, &cursor->time, begin.time, end);
    tg_tally_close(&summariser->tally, begin.step, begin.time, end, is_wanted && end > begin.time);
}

static void summarise_steps(struct tg_summariser *summariser, struct cursor *cursor, bool is_final)
{
    struct tg_step_begin *steps = summariser->steps.items;
    if (summariser->steps.count == 0)
        return;
    /* A step has no successor if the program took it back, or ran so many that the control block forgot. */
    for (size_t i = 0; i + 1 < summariser->steps.count; i++)
        summarise_one(summariser, cursor, steps[i], steps[i + 1].time,
                      steps[i + 1].step == steps[i].step + 1);
    steps[0] = TG_LAST(summariser->steps);
    summariser->steps.count = 1;
    if (is_final && summariser->marked_step == steps->step && summariser->marked_end > steps->time) {
        summarise_one(summariser, cursor, *steps, TG_MAX(summariser->marked_end, summariser->stack.time),
                      true);
        summariser->steps.count = 0;
    }
}

/* The latest time is left for later, because a range around it may not have ended, or a step may have begun.
 */
static void summarise_time(struct tg_summariser *summariser, struct cursor *cursor, bool is_final)
{
    int64_t until = is_final ? summariser->seen_until
                             : TG_MIN(summariser->seen_until - TG_TIMED_SUMMARY_LENGTH, summariser->read_at);
    for (; summariser->timed_from && summariser->timed_from + TG_TIMED_SUMMARY_LENGTH <= until;
         summariser->timed_from += TG_TIMED_SUMMARY_LENGTH)
        summarise_one(summariser, cursor, (struct tg_step_begin){TG_NONE, summariser->timed_from},
                      summariser->timed_from + TG_TIMED_SUMMARY_LENGTH,
                      !summariser->control->settings.step_range[0]);
}

static void summarise(struct tg_summariser *summariser, bool is_final)
{
    struct cursor cursor = {0};
    if (summariser->has_steps)
        summarise_steps(summariser, &cursor, is_final);
    else
        summarise_time(summariser, &cursor, is_final);
    drop_slices(summariser, cursor.slice);
    drop_times(summariser, cursor.time);
}

/* A step with very many events cannot wait for its end, so its earlier half is added up at once. */
static void make_room(struct tg_summariser *summariser)
{
    size_t next = 0;
    int64_t middle = summariser->slices.items[summariser->slices.count / 2].start + 1;
    if (summariser->steps.count == 1 && summariser->steps.items->time < middle) {
        struct cursor cursor = {0};
        skip_to(summariser, &cursor, summariser->steps.items->time);
        next = cursor.slice;
        take_slices(summariser, &next, summariser->steps.items->time, middle, INT64_MAX);
    }
    drop_slices(summariser, TG_MAX(next, summariser->slices.count / 2));
}

void tg_summariser_add_events(struct tg_summariser *summariser, const struct tg_batch *batch)
{
    const char *step_range = summariser->control->settings.step_range;
    struct reader reader = {summariser,
                            batch,
                            {step_range, strlen(step_range)},
                            tg_allocate(batch->strings.offsets.count, sizeof(uint32_t)),
                            tg_allocate(batch->communicators.count, sizeof(uint32_t))};
    for (size_t i = 0; i < batch->events.count; i++) {
        const struct tg_event *event = &batch->events.items[i];
        add_event(&reader, &(struct tg_item){batch, event, &batch->tracks.items[event->track],
                                             tg_batch_string(batch, event->name)});
    }
    free(reader.of_name);
    free(reader.of_communicator);
}

void tg_summariser_add_times(struct tg_summariser *summariser, const struct tg_harvest *harvest)
{
    for (size_t i = 0; i < harvest->times.count; i++)
        if (is_followed(summariser, harvest->threads.items[harvest->times.items[i].track].id))
            TG_APPEND(summariser->times, harvest->times.items[i]);
    if (summariser->times.count > MAX_WAITING_TIMES)
        drop_times(summariser, summariser->times.count - MAX_WAITING_TIMES);
}

struct tg_batch tg_summariser_take(struct tg_summariser *summariser, bool is_final)
{
    summarise(summariser, is_final);
    if (summariser->slices.count > MAX_WAITING_SLICES)
        make_room(summariser);
    return tg_tally_take(&summariser->tally);
}

bool tg_summariser_is_crowded(const struct tg_summariser *summariser)
{
    return summariser->slices.count > MAX_WAITING_SLICES;
}
