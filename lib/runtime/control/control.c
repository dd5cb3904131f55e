#include "runtime/control/control.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/clock.h"

void tg_control_apply(struct tg_control *control, const struct tg_settings *settings)
{
    control->settings = *settings;
    control->capture = tg_capture_decide((struct tg_capture_facts){
        .capture = (enum tg_capture)settings->capture,
        .is_discrete = settings->discrete != 0,
        .has_step_range = settings->step_range[0] != '\0',
        .is_listed = tg_list_contains(settings->ranks, control->launch.rank),
        .has_folder = tg_has_folder(control),
    });
}

struct tg_delivery_facts tg_control_delivery_facts(const struct tg_control *control)
{
    const struct tg_setup_section *setup = &control->setup;
    return (struct tg_delivery_facts){
        .launch = control->launch,
        .mode = (enum tg_mpi_mode)control->settings.mpi,
        .defers = control->settings.defer != 0,
        .has_folder = tg_has_folder(control),
        .has_profile = control->program.profiler != 0,
        .is_monitored = tg_is_monitored(control),
        .is_nested = setup->is_nested,
        .run_chose_proxy = setup->is_under_run && setup->run_settings.mpi == TG_MPI_AGENT,
        .proxy_was_started = tg_control_has_file(control, TG_FILE_PROXY),
        .mpi_owner = control->states.mpi_owner,
        .rendezvous = control->states.rendezvous,
        .gather = control->states.gather,
        .job = control->states.job,
        .has_failed = control->shared.failed || tg_root_has_failed(&control->states),
    };
}

struct tg_delivery_plan tg_control_delivery(const struct tg_control *control)
{
    struct tg_delivery_facts facts = tg_control_delivery_facts(control);
    return tg_delivery_decide(&facts);
}

const char *tg_control_name(const struct tg_control *control)
{
    if (control->setup.is_waiting)
        return control->setup.segment;
    return tg_has_folder(control) ? control->setup.folder.text : TG_NO_FOLDER;
}

/* A traced thread may have little stack, so the paths here take no more than they must. */
static size_t path_size(const struct tg_control *control, const char *name)
{
    return TG_MIN(strnlen(control->setup.folder.text, PATH_MAX) + strlen(name) + 2, PATH_MAX);
}

static const char *write_path(char *path, size_t size, const struct tg_control *control, const char *name)
{
    size_t length = strnlen(control->setup.folder.text, PATH_MAX);
    *path = '\0';
    if (length > 0 && length + strlen(name) + 2 <= size) {
        memcpy(path, control->setup.folder.text, length);
        path[length] = '/';
        memcpy(path + length + 1, name, strlen(name) + 1);
    }
    return path;
}

struct tg_path tg_control_file(const struct tg_control *control, const char *name)
{
    struct tg_path path;
    write_path(path.text, sizeof path.text, control, name);
    return path;
}

int tg_control_open_file(const struct tg_control *control, const char *name, int flags)
{
    char path[path_size(control, name)];
    return open(write_path(path, sizeof path, control, name), flags | O_CLOEXEC, 0600);
}

static pid_t helper_named(const struct tg_control *control, const char *name)
{
    if (strcmp(name, TG_FILE_AGENT) == 0)
        return control->shared.agent;
    return strcmp(name, TG_FILE_PROXY) == 0 ? control->shared.proxy : 0;
}

bool tg_control_has_file(const struct tg_control *control, const char *name)
{
    char path[path_size(control, name)];
    return helper_named(control, name) || access(write_path(path, sizeof path, control, name), F_OK) == 0;
}

bool tg_control_file_is_locked(const struct tg_control *control, const char *name)
{
    char path[path_size(control, name)];
    /* An agent that has finished removes its file, but may live on (agent/lingering.h). */
    bool has_finished = control->agent.finished && strcmp(name, TG_FILE_AGENT) == 0;
    return tg_is_locked_by(write_path(path, sizeof path, control, name),
                           has_finished ? 0 : helper_named(control, name));
}

bool tg_control_fail(struct tg_control *control)
{
    bool first = !atomic_exchange(&control->shared.failed, true);
    control->windows.window_step = 0;
    return first;
}

void tg_control_wake_agent(struct tg_control *control)
{
    control->shared.doorbell++;
    syscall(SYS_futex, &control->shared.doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/* The upper half of the window_step has the window, and serves as a futex. */
static uint32_t *window_word(struct tg_control *control)
{
    return (uint32_t *)&control->windows.window_step + 1;
}

void tg_control_announce_window(struct tg_control *control)
{
    syscall(SYS_futex, window_word(control), FUTEX_WAKE, 1, NULL, NULL, 0);
}

void tg_control_await_window(struct tg_control *control, int64_t nanoseconds)
{
    struct timespec limit = tg_timespec(nanoseconds);
    syscall(SYS_futex, window_word(control), FUTEX_WAIT, 0, &limit, NULL, 0);
}

void tg_control_await_doorbell(struct tg_control *control, uint32_t heard, int64_t nanoseconds)
{
    struct timespec limit = tg_timespec(nanoseconds);
    syscall(SYS_futex, &control->shared.doorbell, FUTEX_WAIT, heard, &limit, NULL, 0);
}
