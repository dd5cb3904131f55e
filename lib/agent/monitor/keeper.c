#include "agent/monitor/keeper.h"

#include "agent/sampling/sampler.h"
#include "core/clock.h"
#include "runtime/control/late_sources.h"

#define LONGEST_TURN (30 * TG_SECOND)
#define LOOK_IN_A_WINDOW (50 * TG_MILLISECOND)
#define LOOK_FOR_STEPS (250 * TG_MILLISECOND)

enum {
    STEPS_IN_A_TURN = 5, /* A batch has a fixed cost in the trace, which so many steps share. */
    RING_PART = 8,       /* of --spool-limit */
};

/* Rank 0 has to store each rank's packet, so it gets at most 2,500 a second. */
int64_t tg_summary_interval(int world_size)
{
    return TG_MAX(TG_SECOND, world_size * 400 * TG_MICROSECOND);
}

static size_t ring_limit(const struct tg_keeper *keeper)
{
    return (size_t)keeper->packer->control->settings.spool_limit / RING_PART;
}

static void take_events(void *context, struct tg_batch *batch)
{
    struct tg_keeper *keeper = context;
    tg_batch_sort(batch);
    tg_summariser_add_events(&keeper->summariser, batch);
    tg_ring_add_events(&keeper->ring, batch, ring_limit(keeper));
    /* One drain may bring more than the ring holds. */
    if (keeper->has_window)
        tg_ring_copy(&keeper->ring, &keeper->window, keeper->packer);
}

/* A profile's trace numbers its steps and windows anew, so nothing of the trace before may reach it. */
static void forget_trace(struct tg_keeper *keeper, struct tg_packer *packer)
{
    tg_summariser_free(&keeper->summariser);
    tg_ring_free(&keeper->ring);
    *keeper = (struct tg_keeper){0};
    packer->progress.current_window = 0;
}

void tg_keeper_begin(struct tg_keeper *keeper, struct tg_packer *packer, int64_t not_before)
{
    const struct tg_control *control = packer->control;
    if (keeper->summariser.control)
        forget_trace(keeper, packer);
    packer->divert = tg_is_monitored(control) ? take_events : NULL;
    packer->diverted_to = keeper;
    keeper->packer = tg_is_monitored(control) ? packer : NULL;
    keeper->summariser.control = control;
    keeper->summariser.not_before = keeper->turned_at = not_before;
    keeper->summariser.to_wall = tg_clock_to_wall();
}

static void note_window(struct tg_keeper *keeper, struct tg_window_note note, int64_t now)
{
    struct tg_packer *packer = keeper->packer;
    if (!note.begin)
        note.begin = note.end = now;
    if (packer->control->capture.records)
        tg_notes_add(&packer->notes, TG_WINDOWS, &note);
    packer->progress.current_window++;
}

static struct tg_window_note next_note(const struct tg_keeper *keeper, struct tg_interval steps)
{
    bool has_steps = steps.end > steps.first;
    return (struct tg_window_note){.rank = keeper->packer->control->launch.rank,
                                   .window = keeper->packer->progress.current_window,
                                   .first_step = has_steps ? steps.first : TG_NONE,
                                   .last_step = has_steps ? steps.end - 1 : TG_NONE};
}

/* A window that began later on one rank would make that rank look late, so it gets all or nothing. */
static void open_window(struct tg_keeper *keeper, const struct tg_order *order, int64_t now)
{
    struct tg_packer *packer = keeper->packer;
    /* A rank that has missed an order still gets its window, so that all have the same numbers. */
    while (packer->progress.current_window < order->window)
        note_window(keeper, next_note(keeper, (struct tg_interval){0}), now);
    struct tg_window_note note = next_note(keeper, order->passage.steps);
    if (!tg_ring_reaches(&keeper->ring, order->passage)) {
        tg_notes_add(&packer->notes, TG_DROPS,
                     &(struct tg_drop_note){note.rank, note.window, 1, TG_WINDOW_LEFT_THE_RING});
        note_window(keeper, note, now);
        return;
    }
    keeper->window = (struct tg_ring_window){order->passage, .note = note};
    keeper->has_window = true;
    keeper->awaits_gpu = order->is_ahead && packer->control->program.uses_gpu;
    keeper->ended_at = 0;
    tg_ring_copy(&keeper->ring, &keeper->window, packer);
}

static bool window_is_over(struct tg_keeper *keeper, int64_t now)
{
    struct tg_passage passage = keeper->window.passage;
    bool has_ended = passage.steps.end > passage.steps.first
                         ? keeper->packer->control->windows.step >= passage.steps.end
                         : now >= passage.times.end;
    if (has_ended && !keeper->ended_at)
        keeper->ended_at = now;
    return has_ended && (!keeper->awaits_gpu || tg_gpu_events_are_delivered(keeper->packer->control) ||
                         now - keeper->ended_at >= TG_DELIVERY_TIMEOUT);
}

static bool summaries_are_due(const struct tg_keeper *keeper, int64_t now)
{
    const struct tg_control *control = keeper->packer->control;
    int64_t elapsed = now - keeper->turned_at;
    return elapsed >= tg_summary_interval(control->launch.world_size) &&
           (!keeper->summariser.has_steps || keeper->summariser.steps.count > STEPS_IN_A_TURN ||
            elapsed >= LONGEST_TURN);
}

bool tg_keeper_is_due(struct tg_keeper *keeper, int64_t now)
{
    struct tg_order order;
    tg_summariser_follow_steps(&keeper->summariser);
    if (!keeper->has_window && tg_orders_take(&order))
        open_window(keeper, &order, now);
    keeper->closes_window = keeper->has_window && window_is_over(keeper, now);
    return keeper->closes_window || summaries_are_due(keeper, now) ||
           tg_summariser_is_crowded(&keeper->summariser);
}

int64_t tg_keeper_next_look(const struct tg_keeper *keeper, int64_t now)
{
    int64_t turn = keeper->turned_at + tg_summary_interval(keeper->packer->control->launch.world_size);
    int64_t due = turn > now ? turn : now + LOOK_FOR_STEPS;
    if (keeper->has_window || tg_orders_are_waiting())
        due = now + LOOK_IN_A_WINDOW;
    return TG_MIN(due, keeper->summariser.read_by);
}

void tg_keeper_keep(struct tg_keeper *keeper, int64_t now, bool is_final)
{
    struct tg_packer *packer = keeper->packer;
    struct tg_harvest harvest = tg_sampler_take();
    tg_summariser_add_times(&keeper->summariser, &harvest);
    tg_ring_add_samples(&keeper->ring, harvest, ring_limit(keeper));
    if (keeper->has_window)
        tg_ring_copy(&keeper->ring, &keeper->window, packer);
    if (keeper->has_window && (keeper->closes_window || is_final)) {
        note_window(keeper, keeper->window.note, now);
        keeper->has_window = false;
    }
    struct tg_batch summaries = tg_summariser_take(&keeper->summariser, is_final);
    keeper->turned_at = now;
    struct tg_drop_note missed = {packer->control->launch.rank, TG_NONE, keeper->summariser.missed_steps,
                                  "steps came too quickly to be summarised"};
    if (missed.count > 0)
        tg_notes_add(&packer->notes, TG_DROPS, &missed);
    keeper->summariser.missed_steps = 0;
    if (summaries.summaries.count == 0)
        return;
    tg_packer_write(packer, TG_NONE, &summaries);
    tg_ring_turn(&keeper->ring);
    packer->summary_batches++;
}
