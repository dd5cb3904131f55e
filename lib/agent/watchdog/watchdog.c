#include "agent/watchdog/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "agent/monitor/orders.h"
#include "agent/watchdog/observer.h"
#include "agent/watchdog/stacks.h"
#include "analysis/hang/exchange.h"
#include "analysis/hang/stacks.h"
#include "analysis/hang/state_file.h"
#include "core/clock.h"
#include "core/duration.h"
#include "core/log.h"
#include "runtime/control/step_requests.h"
#include "runtime/control/windows.h"

#define LOOK_INTERVAL (100 * TG_MILLISECOND)
#define QUIET_INTERVAL (250 * TG_MILLISECOND)
#define STOP_TIMEOUT (5 * TG_SECOND)

/* A saved state is kept for at least this long after the rank moves again, since a program that is being
 * killed moves as it unwinds. */
#define SHORTEST_GRACE (5 * TG_SECOND)

static struct watchdog {
    struct tg_control *control;
    struct tg_observer observer;
    pthread_t thread;
    sem_t stop;
    bool started, has_complained;

    struct tg_path path;
    int64_t polled_at;
    int64_t question, request, alarm; /* These are the ids of the latest that were served. */
    struct tg_interval granted;
    int64_t saved_at;  /* It is 0 while no state is saved. */
    int64_t silence;   /* The last silence that raised the alarm began at this time. */
    int64_t silent_at; /* It was last seen to go on at this time. */
    bool shows_wait;   /* The saved stacks show a wait in torch.distributed. */
    int64_t woke_at;   /* The main thread was first seen to run again at this time, or it is 0. */
    _Atomic int64_t still_since;
} dog;

static void complain(void)
{
    if (!dog.has_complained)
        tg_log("cannot save this rank's state in %s: %s", dog.path.text, strerror(errno));
    dog.has_complained = true;
}

static void write_state(int folder, const struct tg_rank_state *state, int64_t now)
{
    struct tg_bytes bytes = {0};
    tg_state_encode(state, &bytes);
    if (tg_exchange_write(folder, tg_state_file(state->head.rank).text, bytes.items, bytes.count))
        dog.saved_at = now;
    else if (errno != ENOENT) /* ENOENT means that the asker has left, and removed the folder. */
        complain();
    free(bytes.items);
}

/* Naming stacks may take seconds, after which the asker would take the rank for frozen, or the job may have
 * been killed. So the state is first saved without them, unless that would only replace an alarm's. */
static void save_state(int folder, int64_t now, bool is_asked, bool wants_stacks)
{
    struct tg_rank_state state = tg_observer_state(&dog.observer, now);
    state.head.question = dog.question;
    state.head.window_request = dog.request;
    state.head.granted = dog.granted;
    state.stacks_head.status = !(dog.control->settings.sources & TG_SOURCE_STACKS) ? TG_STACKS_OFF
                               : wants_stacks                                      ? TG_STACKS_PENDING
                                                                                   : TG_STACKS_UNWANTED;
    bool takes_stacks = state.stacks_head.status == TG_STACKS_PENDING;
    if (!takes_stacks || is_asked || dog.observer.rank.since >= dog.saved_at || !dog.saved_at)
        write_state(folder, &state, now);
    if (takes_stacks) {
        tg_take_stacks(&dog.observer.main_thread, dog.control, &state);
        write_state(folder, &state, now);
    }
    dog.shows_wait = tg_distributed_call_of_rank(&state, true) != NULL;
    dog.woke_at = 0;
    tg_state_free(&state);
}

static void remove_state(void)
{
    tg_exchange_remove(dog.path.text, tg_state_file(dog.control->launch.rank).text);
    dog.saved_at = 0;
}

/* Asks every rank to save its state. Only the first rank to do so tells the user. */
static void raise_alarm(int64_t now)
{
    int folder = tg_exchange_open(dog.path.text, true);
    if (folder < 0) {
        complain();
        return;
    }
    int first = openat(folder, TG_ALARM, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct tg_watch_request alarm = {.id = dog.alarm = now + tg_clock_to_wall()};
    tg_exchange_write(folder, TG_ALARM, &alarm, sizeof alarm);
    if (first >= 0)
        close(first);
    /* A rank that has just ended removes the alarm, of which the user knows already. */
    if (first >= 0 && !dog.silent_at) {
        tg_log("no progress for %s; to see who waits for whom, run: tracegather hang %s",
               tg_duration(dog.control->settings.hang_timeout).text, dog.control->settings.output);
    }
    save_state(folder, now, false, true);
    close(folder);
}

static int64_t grace(void)
{
    return TG_MAX(dog.control->settings.hang_timeout, SHORTEST_GRACE);
}

static void keep_timeout(int64_t now)
{
    int64_t timeout = dog.control->settings.hang_timeout;
    int64_t silence = timeout && tg_job_is_running(&dog.control->states)
                          ? tg_observer_silent_since(&dog.observer, now, now - timeout)
                          : 0;
    if (silence > dog.silence)
        raise_alarm(now);
    dog.silence = TG_MAX(dog.silence, silence);
    if (silence) {
        dog.silent_at = now;
    } else if (dog.silent_at && now - dog.silent_at > grace() && tg_job_is_running(&dog.control->states)) {
        tg_exchange_remove(dog.path.text, TG_ALARM);
        dog.silent_at = 0;
    }
}

/* Adds the window that `trigger` asks for. Returns false if that has to be tried again. */
static bool grant(struct tg_watch_request request)
{
    struct tg_window_state *windows = &dog.control->windows;
    dog.granted = (struct tg_interval){0};
    if (request.steps.first >= 0 && request.steps.first < request.steps.end &&
        request.steps.end <= 2 * TG_STEP_LIMIT) {
        dog.granted = request.steps;
        if (!tg_windows_request(dog.control, &dog.granted))
            return false;
        if (tg_is_monitored(dog.control) && dog.granted.end)
            tg_orders_add_triggered(dog.control, dog.granted, 0);
    } else if (request.length > 0 && tg_is_monitored(dog.control)) {
        dog.granted.end = request.length;
        tg_orders_add_triggered(dog.control, (struct tg_interval){0}, request.length);
    } else if (request.length > 0 && dog.control->capture.follows_trigger && !windows->triggered) {
        windows->triggered_length = dog.granted.end = request.length;
        windows->triggered = true;
        tg_control_wake_agent(dog.control);
    }
    return true;
}

/* The state of a rank that records nothing is never outdated. It must still not show a wait that has ended.
 */
static bool has_left_saved_wait(int64_t now)
{
    if (!dog.saved_at || !dog.shows_wait || dog.observer.main_thread.active_at <= dog.saved_at)
        return false;
    dog.woke_at = dog.woke_at ? dog.woke_at : now;
    return now - dog.woke_at > grace() && tg_job_is_running(&dog.control->states);
}

static void serve_requests(int64_t now)
{
    int folder = tg_exchange_open(dog.path.text, false);
    if (tg_is_monitored(dog.control))
        tg_orders_look(dog.control, folder);
    struct tg_watch_request request = tg_exchange_request(folder, TG_WINDOW_REQUEST);
    struct tg_watch_request asking = tg_exchange_request(folder, TG_QUESTION);
    int64_t question = asking.id;
    int64_t alarm = tg_exchange_request(folder, TG_ALARM).id;
    bool has_granted = request.id && request.id != dog.request && grant(request);
    bool asked = question && question != dog.question;
    /* A silent rank has saved its state already, but its stacks may have changed since. */
    bool is_fresh = dog.silent_at == now && now - dog.saved_at < dog.control->settings.hang_timeout / 2;
    bool alarmed = alarm && alarm != dog.alarm && !is_fresh && dog.control->states.job != TG_JOB_FAILED;
    dog.request = has_granted ? request.id : dog.request;
    dog.question = asked ? question : dog.question;
    dog.alarm = alarm;
    bool renews = alarmed || (folder >= 0 && has_left_saved_wait(now));
    if (has_granted || asked || renews)
        save_state(folder, now, has_granted || asked, renews || (asked && asking.wants_stacks));
    if (folder >= 0)
        close(folder);
    bool outdated = dog.saved_at && dog.observer.rank.since > dog.saved_at && now - dog.saved_at > grace();
    if (outdated && !alarm && !question && !request.id && tg_job_is_running(&dog.control->states))
        remove_state();
}

/* Follows a profile to another trace. Any files at the new path are from an earlier job with the same id. */
static void follow_trace(void)
{
    struct tg_path path = tg_exchange_path(dog.control->settings.output, dog.control->agent.trace_id);
    if (strcmp(path.text, dog.path.text) == 0)
        return;
    if (dog.saved_at)
        remove_state();
    if (dog.silent_at)
        tg_exchange_remove(dog.path.text, TG_ALARM);
    dog.path = path;
    int folder = tg_exchange_open(path.text, false);
    if (folder < 0)
        return;
    dog.request = tg_exchange_request(folder, TG_WINDOW_REQUEST).id;
    dog.alarm = tg_exchange_request(folder, TG_ALARM).id;
    close(folder);
    remove_state();
    if (dog.control->launch.rank == 0)
        tg_exchange_remove(path.text, TG_ALARM);
}

/* A monitored rank is spared looks while it moves, once it has started and `trigger` could be told the length
 * of its steps. An answer ends that, since a request often follows it. */
static int64_t time_to_next_look(void)
{
    int64_t timeout = dog.control->settings.hang_timeout;
    if (timeout && timeout < TG_SECOND)
        return LOOK_INTERVAL / 2;
    bool has_answered = dog.saved_at && tg_now() - dog.saved_at < SHORTEST_GRACE;
    bool is_settled = dog.observer.step == TG_NONE ? tg_now() - dog.control->setup.started > SHORTEST_GRACE
                                                   : dog.observer.has_timed_a_second;
    bool is_quiet = tg_is_monitored(dog.control) && is_settled && !dog.still_since && !has_answered;
    return is_quiet ? QUIET_INTERVAL : LOOK_INTERVAL;
}

static bool sleep_unless_stopped(void)
{
    struct timespec until = tg_timespec(tg_now() + tg_clock_to_wall() + time_to_next_look());
    return sem_timedwait(&dog.stop, &until) != 0;
}

static void *watch(void *unused)
{
    do {
        int64_t now = tg_now();
        follow_trace();
        tg_observer_look(&dog.observer, now);
        dog.still_since = tg_observer_silent_since(&dog.observer, now, now - 2 * LOOK_INTERVAL);
        keep_timeout(now);
        /* An alarm's stacks have taken time, and an answer must rest on a look that was just made. */
        if (dog.saved_at == now) {
            now = tg_now();
            tg_observer_look(&dog.observer, now);
        }
        if (now - dog.polled_at >= tg_exchange_interval(dog.control->launch.world_size) - LOOK_INTERVAL / 4) {
            dog.polled_at = now;
            serve_requests(now);
        }
    } while (sleep_unless_stopped() && dog.control->states.tenure != TG_WITHDRAWN);

    if (dog.control->states.job == TG_JOB_SUCCEEDED || dog.control->states.tenure == TG_WITHDRAWN) {
        const char *const requests[] = {TG_QUESTION, TG_WINDOW_REQUEST, TG_ALARM};
        bool used_folder = dog.saved_at || dog.question || dog.request || dog.silence;
        for (size_t i = 0; used_folder && i < TG_COUNT(requests); i++)
            tg_exchange_remove(dog.path.text, requests[i]);
        if (dog.saved_at)
            remove_state();
    }
    return unused;
}

void tg_watchdog_start(struct tg_control *control)
{
    dog.control = control;
    dog.observer.view.control = control;
    sem_init(&dog.stop, 0, 0);
    int cause = pthread_create(&dog.thread, NULL, watch, NULL);
    dog.started = cause == 0;
    if (cause && control->settings.hang_timeout)
        tg_log("cannot start a thread: %s; --hang-timeout has no effect on this rank", strerror(cause));
}

int64_t tg_watchdog_silent_since(void)
{
    return dog.still_since;
}

void tg_watchdog_stop(void)
{
    struct timespec until = tg_timespec(tg_now() + tg_clock_to_wall() + STOP_TIMEOUT);
    if (dog.started && sem_post(&dog.stop) == 0)
        pthread_timedjoin_np(dog.thread, NULL, &until);
    dog.started = false;
}
