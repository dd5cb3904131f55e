#include "agent/monitor/monitor.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "agent/monitor/metrics.h"
#include "agent/watchdog/watchdog.h"
#include "analysis/hang/exchange.h"
#include "analysis/verdict/parameters.h"
#include "core/clock.h"
#include "core/log.h"
#include "store/packet_tables.h"

#define TIME_FOR_A_WINDOW (600 * TG_SECOND) /* The monitor may take one more after each such time. */
#define WINDOW_TIMEOUT (30 * TG_SECOND)
#define CLOCKS_TIMEOUT (2 * TG_SECOND)
#define JUDGE_TIMEOUT (300 * TG_SECOND)
#define DELIVERY_TIME (450 * TG_MILLISECOND) /* An order may take this long beyond tg_exchange_interval. */
#define SHORTEST_HANG (30 * TG_SECOND)
#define TIME_AT_THE_END (3 * TG_SECOND)
#define LONGEST_METRICS_PAUSE (10 * TG_SECOND)

enum {
    WINDOWS_AT_ONCE = 6,
    WINDOWS_FOR_SLOWDOWNS = 3, /* Stalls leave so many of them. */
    MIN_STEPS_AHEAD = 4,
    BEATS_OF_A_HANG = 10,
};

struct tg_monitor {
    struct tg_control *control;
    const struct tg_keeper *keeper;
    struct tg_watch watch;
    struct tg_alerts alerts;
    struct tg_batch batch;
    struct tg_rank_note *notes;
    int64_t looked_at, credit_at;

    /* These describe the sign that is being followed up. */
    struct tg_sign sign;
    struct tg_question question;
    int64_t deadline, whole_at;
    struct tg_judge judge;

    /* These describe rank 0's latest silence. */
    int64_t silent_since, next_diagnosis, hang_ended_at;
    bool is_hung;
    struct tg_hang_seen hang;
    struct tg_judge diagnosis;

    int64_t metrics_at;
    bool has_news, has_complained;
};

static void hear(void *context, const struct tg_packet_contents *contents)
{
    struct tg_monitor *monitor = context;
    int rank = contents->row.rank;
    if (tg_packet_rank_note(contents, &monitor->notes[rank]))
        monitor->notes[rank].host[sizeof monitor->notes->host - 1] = '\0';
    if (contents->row.count[TG_SUMMARIES] == 0 ||
        !tg_packet_load(contents, monitor->control->launch.world_size, &monitor->batch))
        return;
    /* The times are on rank 0's clock if the rank has measured that, and otherwise on its own. */
    int64_t to_wall =
        contents->row.shift ? monitor->keeper->summariser.to_wall : monitor->notes[rank].to_wall;
    tg_watch_add(&monitor->watch, rank, &monitor->batch, to_wall);
}

struct tg_monitor *tg_monitor_open(struct tg_control *control, const struct tg_keeper *keeper,
                                   struct tg_writer *writer)
{
    struct tg_monitor *monitor = tg_allocate(1, sizeof *monitor);
    size_t world_size = (size_t)control->launch.world_size;
    monitor->control = control;
    monitor->keeper = keeper;
    monitor->alerts = (struct tg_alerts){control, &monitor->watch.course, writer};
    monitor->notes = tg_allocate(world_size, sizeof *monitor->notes);
    monitor->credit_at = tg_now() - WINDOWS_AT_ONCE * TIME_FOR_A_WINDOW;
    tg_watch_open(&monitor->watch, control->launch.world_size, control->settings.ranks);
    tg_writer_set_listener(writer, hear, monitor);
    return monitor;
}

static bool may_take_window(struct tg_monitor *monitor, int64_t now)
{
    int64_t spared = monitor->sign.kind == TG_STALL ? WINDOWS_FOR_SLOWDOWNS : 0;
    monitor->credit_at = TG_MAX(monitor->credit_at, now - WINDOWS_AT_ONCE * TIME_FOR_A_WINDOW);
    if (now - monitor->credit_at < (spared + 1) * TIME_FOR_A_WINDOW)
        return false;
    monitor->credit_at += TIME_FOR_A_WINDOW;
    return true;
}

/* A window that lies ahead is half as long as the sign's periods, so that the alert is not much later. */
static struct tg_order order_ahead(const struct tg_monitor *monitor)
{
    const struct tg_sign *sign = &monitor->sign;
    int64_t count = (sign->periods.end - sign->periods.first) / 2;
    if (!monitor->watch.course.has_steps)
        return (struct tg_order){.length = TG_MIN(TG_MAX(count, 1) * TG_TIMED_SUMMARY_LENGTH, WINDOW_TIMEOUT),
                                 .is_ahead = true};
    int64_t delay = DELIVERY_TIME + tg_exchange_interval(monitor->control->launch.world_size);
    /* One step is added for the GPU's warm-up. */
    int64_t first = monitor->control->windows.step + 2 + (int64_t)((double)delay / sign->after);
    return (struct tg_order){.passage.steps = {first, first + TG_MAX(count, MIN_STEPS_AHEAD)},
                             .is_ahead = true};
}

/* The ring has no GPU work, and may hold too little of a rank with very many events. A stall is over, though.
 */
static struct tg_order order_for(const struct tg_monitor *monitor)
{
    int64_t to_wall = monitor->keeper->summariser.to_wall;
    struct tg_interval times = monitor->question.times;
    struct tg_order order = {
        .passage = {monitor->question.steps, {times.first - to_wall, times.end - to_wall}}};
    bool needs_gpu = monitor->control->program.uses_gpu || monitor->watch.course.is_blind;
    if (monitor->sign.kind != TG_STALL &&
        (needs_gpu || !tg_ring_will_reach(&monitor->keeper->ring, order.passage)))
        order = order_ahead(monitor);
    order.window = tg_keeper_next_window(monitor->keeper);
    return order;
}

static void follow_up(struct tg_monitor *monitor, int64_t now)
{
    const struct tg_sign *sign = &monitor->sign;
    struct tg_question *question = &monitor->question;
    bool has_steps = monitor->watch.course.has_steps;
    *question =
        (struct tg_question){.is_stall = sign->kind == TG_STALL,
                             .window = TG_NONE,
                             .since_step = has_steps && sign->kind != TG_STALL ? sign->since : TG_NONE,
                             .slowed_by = sign->has_slowed ? sign->rank : TG_NONE};
    if (has_steps)
        question->steps = sign->periods;
    else
        question->times = (struct tg_interval){sign->periods.first * TG_TIMED_SUMMARY_LENGTH,
                                               sign->periods.end * TG_TIMED_SUMMARY_LENGTH};
    struct tg_order order = order_for(monitor);
    if (may_take_window(monitor, now) && tg_order_post(monitor->control, order))
        question->window = order.window;
    int64_t steps_ahead = TG_MAX(order.passage.steps.end - monitor->control->windows.step, 0);
    monitor->deadline = now + WINDOW_TIMEOUT + 2 * tg_exchange_interval(monitor->control->launch.world_size) +
                        order.length + (int64_t)(2 * sign->after * (double)steps_ahead);
    monitor->whole_at = 0;
}

static bool has_window(const struct tg_monitor *monitor)
{
    for (int rank = 0; rank < monitor->control->launch.world_size; rank++)
        if (monitor->notes[rank].recorded &&
            tg_writer_ranks(monitor->alerts.writer)[rank].windows <= monitor->question.window)
            return false;
    return true;
}

static void settle(struct tg_monitor *monitor, struct tg_answer *answer)
{
    struct tg_sign *sign = &monitor->sign;
    int64_t window = monitor->question.window;
    /* The hang's alert has told of the stall that it ends as. */
    bool is_told = sign->kind == TG_STALL && sign->since_time <= monitor->hang_ended_at;
    bool is_slight = sign->kind != TG_STALL && answer->head.gain < tg_default_parameters.alert_gain;
    const struct tg_ranks none = {0};
    if (is_slight && answer->head.has_found) {
        bool is_of_window = answer->head.is_of_window;
        tg_answer_free(answer);
        *answer =
            (struct tg_answer){.head.is_of_window = is_of_window, .words = tg_format("No rank explains it.")};
    }
    if (answer->head.has_found && monitor->question.since_step != TG_NONE) {
        const struct tg_course_period *first =
            tg_course_period(&monitor->watch.course, answer->head.since_step);
        sign->since = answer->head.since_step;
        sign->since_time = first ? first->start : sign->since_time;
    }
    bool is_chore = sign->kind == TG_STALL && answer->head.is_chore;
    if (!is_told &&
        tg_watch_settle(&monitor->watch, sign, is_chore ? &none : &answer->ranks, answer->head.gain))
        tg_alert_of_sign(&monitor->alerts, sign, answer, window);
    else if (sign->kind == TG_STALL && window != TG_NONE)
        tg_mention_stall(&monitor->alerts, sign, window);
    tg_answer_free(answer);
    *sign = (struct tg_sign){0};
    monitor->has_news = true;
}

static void await_window(struct tg_monitor *monitor, int64_t now, bool clocks_are_due)
{
    bool is_ordered = monitor->question.window != TG_NONE, is_whole = is_ordered && has_window(monitor);
    monitor->whole_at = is_whole && !monitor->whole_at ? now : monitor->whole_at;
    if (is_ordered && now < monitor->deadline &&
        (!is_whole || (clocks_are_due && now - monitor->whole_at < CLOCKS_TIMEOUT)))
        return;
    if (is_ordered)
        tg_order_withdraw(monitor->control);
    if (!is_whole)
        monitor->question.window = TG_NONE;
    if (!tg_judge_start(&monitor->judge, monitor->control->settings.output, monitor->question))
        settle(monitor, &(struct tg_answer){0});
}

static void await_judge(struct tg_monitor *monitor, int64_t now)
{
    struct tg_answer answer;
    if (now - monitor->judge.started_at > JUDGE_TIMEOUT)
        tg_judge_stop(&monitor->judge);
    if (tg_judge_collect(&monitor->judge, &answer))
        settle(monitor, &answer);
}

/* Comparing many ranks is costly, and they send their summaries only so often anyway. */
static void look(struct tg_monitor *monitor, int64_t now)
{
    if (now - monitor->looked_at < tg_summary_interval(monitor->control->launch.world_size) - TG_SECOND)
        return;
    monitor->looked_at = now;
    monitor->sign = tg_watch_look(&monitor->watch);
    if (monitor->sign.kind == TG_RECOVERY) {
        tg_alert_of_sign(&monitor->alerts, &monitor->sign, &(struct tg_answer){0}, TG_NONE);
        free(monitor->sign.ranks.items);
        monitor->sign = (struct tg_sign){0};
        monitor->has_news = true;
    } else if (monitor->sign.kind) {
        follow_up(monitor, now);
    }
}

/* Returns how long a silence must last to be diagnosed. A job that has not yet settled into a pace may be
 * silent for as long as it likes, unless the user has said otherwise. */
static int64_t longest_silence(const struct tg_monitor *monitor)
{
    const struct tg_stalls *stalls = &monitor->watch.stalls;
    if (monitor->control->settings.hang_timeout)
        return monitor->control->settings.hang_timeout;
    double beat = tg_beat_quantile(stalls, 0.5);
    return beat > 0 ? (int64_t)fmax(fmax(BEATS_OF_A_HANG * beat, 2 * stalls->longest), SHORTEST_HANG)
                    : INT64_MAX;
}

static void follow_silence(struct tg_monitor *monitor, int64_t now)
{
    int64_t since = tg_watchdog_silent_since();
    /* A silent rank's silence also begins anew when its main thread falls asleep, which is no progress. */
    if (monitor->silent_since && !since) {
        if (monitor->is_hung) {
            tg_alert_of_end_of_hang(&monitor->alerts, &monitor->hang);
            monitor->hang_ended_at = now + tg_clock_to_wall();
            monitor->has_news = true;
        }
        tg_judge_stop(&monitor->diagnosis);
        monitor->silent_since = monitor->next_diagnosis = 0;
        monitor->is_hung = false;
    }
    if (!monitor->is_hung && !monitor->diagnosis.process && since != monitor->silent_since) {
        monitor->silent_since = since;
        monitor->next_diagnosis = 0;
    }
    if (!since || monitor->is_hung)
        return;
    struct tg_answer answer;
    if (!monitor->diagnosis.process && now >= monitor->next_diagnosis &&
        now - since >= longest_silence(monitor)) {
        monitor->next_diagnosis = now + (now - since);
        tg_judge_start(&monitor->diagnosis, monitor->control->settings.output,
                       (struct tg_question){.is_hang = true});
    } else if (tg_judge_collect(&monitor->diagnosis, &answer)) {
        monitor->is_hung = answer.head.has_found;
        monitor->has_news |= monitor->is_hung;
        if (monitor->is_hung) {
            free(monitor->hang.culprits.items);
            monitor->hang =
                (struct tg_hang_seen){monitor->silent_since, monitor->control->windows.step, answer.ranks};
            answer.ranks = (struct tg_ranks){0};
            tg_alert_of_hang(&monitor->alerts, &monitor->hang, &answer);
        }
        tg_answer_free(&answer);
    }
}

static void write_metrics(struct tg_monitor *monitor, bool is_running)
{
    const char *path = monitor->control->settings.metrics;
    struct tg_metrics_facts facts = {&monitor->watch, &monitor->alerts,
                                     monitor->notes,  monitor->keeper->packer->progress.current_window,
                                     is_running,      monitor->is_hung};
    monitor->metrics_at = tg_now();
    monitor->has_news = false;
    if (!*path || tg_write_metrics(path, facts) || monitor->has_complained)
        return;
    tg_log("cannot write %s: %s; there are no metrics while that lasts", path, strerror(errno));
    monitor->has_complained = true;
}

void tg_monitor_serve(struct tg_monitor *monitor, bool clocks_are_due)
{
    int64_t now = tg_now();
    bool has_advanced = tg_watch_advance(&monitor->watch);
    bool is_running = tg_job_is_running(&monitor->control->states) && !monitor->control->agent.sealed;
    if (monitor->judge.process)
        await_judge(monitor, now);
    if (!monitor->sign.kind && is_running)
        look(monitor, now);
    if (monitor->sign.kind && !monitor->judge.process)
        await_window(monitor, now, clocks_are_due);
    if (is_running)
        follow_silence(monitor, now);
    tg_hooks_attend(&monitor->alerts.hooks, monitor->control->settings.timeout);
    if (monitor->has_news ||
        now - monitor->metrics_at >= (has_advanced ? TG_SECOND / 2 : LONGEST_METRICS_PAUSE))
        write_metrics(monitor, true);
}

bool tg_monitor_is_busy(const struct tg_monitor *monitor)
{
    return monitor->sign.kind || monitor->diagnosis.process;
}

void tg_monitor_close(struct tg_monitor *monitor)
{
    int64_t deadline = tg_now() + TG_MIN(TIME_AT_THE_END, monitor->control->settings.timeout / 2);
    tg_judge_stop(&monitor->diagnosis);
    if (monitor->sign.kind && !monitor->judge.process)
        await_window(monitor, INT64_MAX, false);
    for (bool is_busy = true; is_busy; monitor->control->agent.heartbeat++) {
        bool is_late = tg_now() >= deadline;
        if (is_late)
            tg_judge_stop(&monitor->judge);
        if (monitor->sign.kind)
            await_judge(monitor, tg_now());
        is_busy = tg_hooks_attend(&monitor->alerts.hooks, is_late ? 0 : INT64_MAX) || monitor->sign.kind;
        if (is_busy)
            tg_sleep(10 * TG_MILLISECOND);
    }
    write_metrics(monitor, false);
    tg_writer_set_listener(monitor->alerts.writer, NULL, NULL);
    tg_watch_free(&monitor->watch);
    tg_batch_free(&monitor->batch);
    free(monitor->hang.culprits.items);
    free(monitor->notes);
    free(monitor);
}
