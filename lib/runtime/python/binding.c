#include "runtime/python/binding.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "front/backend.h"
#include "runtime/control/windows.h"
#include "runtime/cupti/cupti.h"
#include "runtime/entry.h"
#include "runtime/garbage.h"
#include "runtime/profile.h"
#include "runtime/ranges.h"
#include "runtime/record.h"
#include "runtime/session.h"
#include "tracegather.h"

#define COMMIT_TIMEOUT (5 * TG_SECOND)

enum {
    MAX_ARGS = 64,
};

static uint64_t cut_window_step;
static bool cut_was_pausing;

/* The address of this variable names Python's stack of ranges, apart from the others. */
static const char python_domain;

int tracegather_binding_version(void)
{
    return TG_BINDING_VERSION;
}

const char *tracegather_binding_release(void)
{
    return TG_VERSION;
}

/* The settings are too large for a thread's stack or for its own storage, so the caller frees them. */
static struct tg_settings *read_settings(char *const *options)
{
    struct tg_settings *settings = malloc(sizeof *settings);
    if (settings)
        tg_settings_read_profile(settings, options, tg_session_run_settings());
    return settings;
}

void tracegather_binding_import(void)
{
    struct tg_settings *settings = read_settings((char *[]){NULL});
    bool off = settings && settings->off;
    free(settings);
    if (off)
        return;
    tg_session_wait();
    tg_follow_garbage_collections();
    const struct tg_backend *backend = tg_backend();
    if (backend && tg_session && tg_session->setup.is_waiting)
        backend->follow_late();
}

const char *tracegather_binding_check(char *const *options)
{
    static _Thread_local char *reason;
    struct tg_settings *settings = read_settings(options);
    free(reason);
    reason = settings && settings->error[0] ? strdup(settings->error) : NULL;
    free(settings);
    return reason;
}

bool tracegather_binding_begin(char *const *options, int rank, int world_size)
{
    struct tg_settings *settings = read_settings(options);
    struct tg_control *control = NULL;
    if (settings && !settings->error[0] && !settings->off)
        control = tg_profile_begin(settings, tg_launch_detect_as(rank, world_size));
    free(settings);
    if (!control)
        return false;
    tg_follow_garbage_collections();
    const struct tg_backend *backend = tg_backend();
    if (backend)
        backend->start_late();
    if (tg_cupti_start_late)
        tg_cupti_start_late();
    return true;
}

int tracegather_binding_monitored_run_rank(void)
{
    const struct tg_settings *run = tg_session_run_settings();
    return tg_session && run && run->capture == TG_CAPTURE_MONITOR ? tg_session->launch.rank : -1;
}

const char *tracegather_binding_alerts_path(void)
{
    static struct tg_path path;
    const struct tg_control *control = tg_session;
    if (!control || !tg_has_folder(control) || !tg_is_monitored(control) || control->launch.rank != 0)
        return NULL;
    path = tg_control_file(control, TG_FILE_ALERTS);
    return path.text;
}

bool tracegather_binding_another_process_steps(void)
{
    pid_t process = tg_session ? tg_session->windows.stepping_process : 0;
    return process != 0 && process != getpid() && kill(process, 0) == 0;
}

void tracegather_binding_state(struct tracegather_binding_state *state)
{
    struct tg_control *control = tg_session;
    struct tg_outlook outlook = tg_windows_outlook(control);
    *state = (struct tracegather_binding_state){
        .output = control->settings.output,
        .step = outlook.step,
        .closed_windows = outlook.closed_windows,
        .rank = control->launch.rank,
        .recorded = tg_keeps_events(control),
        .discrete = control->settings.discrete,
        .traces_gpu = control->settings.sources & (TG_SOURCE_CUDA | TG_SOURCE_MEMORY),
        .is_open = outlook.is_open,
        .closes_with_step = outlook.closes_with_step,
        .next_step_is_active = outlook.next_step_is_active,
        .is_monitored = tg_is_monitored(control),
    };
}

void tracegather_binding_add_torch_source(void)
{
    tg_session->settings.sources |= TG_SOURCE_TORCH;
}

void tracegather_binding_rewind(int64_t step)
{
    bool barred = tg_bar_handlers();
    tg_record_withdraw_step(tg_session->windows.window_step);
    tg_admit_handlers(barred);
    tg_session->settings.first_step = TG_MIN(step, TG_STEP_LIMIT);
    tg_windows_rewind(tg_session);
}

static void lend_thread(void)
{
    if (tg_session_drive_gather)
        tg_backend()->lend_thread();
}

void tracegather_binding_step(void)
{
    tracegather_step();
    lend_thread();
}

int64_t tracegather_binding_choose_step(int64_t first, int64_t count)
{
    return tg_windows_choose_step(tg_session, first, count);
}

void tracegather_binding_skip_step(void)
{
    tg_windows_skip_step(tg_session);
}

void tracegather_binding_cut(bool pausing)
{
    cut_window_step = tg_windows_cut(tg_session, pausing);
    cut_was_pausing = pausing;
}

int64_t tracegather_binding_empty_step_start(void)
{
    const struct tg_window_state *windows = &tg_session->windows;
    if (!cut_was_pausing || windows->used_window_step >= cut_window_step)
        return 0;
    /* The latest change is the cut. */
    return windows->changes[(windows->change_count - 2) % TG_HISTORY].time;
}

void tracegather_binding_close(bool may_withdraw)
{
    bool barred = tg_bar_handlers();
    tg_windows_close_cut(tg_session, may_withdraw && tg_record_withdraw_step(cut_window_step));
    tg_admit_handlers(barred);
}

void tracegather_binding_pause_monitor(bool may_withdraw)
{
    uint64_t window_step = tg_windows_cut(tg_session, true);
    bool barred = tg_bar_handlers();
    if (may_withdraw)
        tg_record_withdraw_step(window_step);
    tg_admit_handlers(barred);
    tg_windows_stop(tg_session);
}

void tracegather_binding_resume_monitor(void)
{
    tg_windows_resume(tg_session);
}

bool tracegather_binding_await_commit(void)
{
    return tg_profile_await_commit(tg_session, COMMIT_TIMEOUT, lend_thread);
}

void tracegather_binding_rest(void)
{
    tg_sources_await();
    tg_states_request_idle(&tg_session->states);
    tg_control_wake_agent(tg_session);
}

void tracegather_binding_finish(void)
{
    tg_session_finish(true);
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

static struct tg_label read_label(const char *text, struct tg_new_arg args[MAX_ARGS])
{
    struct tg_label label = {text, args, 0};
    for (const char *key = after(text); *key && label.arg_count < MAX_ARGS; key = after(after(key))) {
        enum tg_arg_type type = (enum tg_arg_type)(*after(key) - '0');
        const char *value = after(key) + 1;
        args[label.arg_count++] =
            (struct tg_new_arg){key, type, tg_arg_is_string(type) ? 0 : strtoll(value, NULL, 10), value};
    }
    return label;
}

void tracegather_binding_push(const char *label)
{
    struct tg_new_arg args[MAX_ARGS];
    struct tg_label read = read_label(label, args);
    if (!tg_session || !tg_enter_to_record())
        return;
    tg_range_push(&python_domain, &read, true);
    tg_leave();
}

void tracegather_binding_pop(void)
{
    if (!tg_session || !tg_enter())
        return;
    tg_range_pop(&python_domain);
    tg_leave();
}

uint64_t tracegather_binding_range_start(const char *label)
{
    struct tg_new_arg args[MAX_ARGS];
    struct tg_label read = read_label(label, args);
    if (!tg_session || !tg_enter_to_record())
        return 0;
    uint64_t range = tg_span_start(&read, true);
    tg_leave();
    return range;
}

void tracegather_binding_mark(const char *label)
{
    struct tg_new_arg args[MAX_ARGS];
    struct tg_label read = read_label(label, args);
    if (!tg_session || !tg_enter_to_record())
        return;
    tg_record_instant(TG_MARK, &read);
    tg_leave();
}

void tracegather_binding_overhead(const char *name, int64_t start, int64_t end)
{
    tg_record_event(tg_windows_window_step_at(tg_session, start),
                    &(struct tg_new_event){.kind = TG_OVERHEAD, .label = {name}, .start = start, .end = end});
}
