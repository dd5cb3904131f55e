#include "agent/monitor/hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/children.h"
#include "core/clock.h"
#include "core/duration.h"
#include "core/log.h"

enum {
    SHOWN_BYTES = 300,
    MAX_OUTPUT = 1 << 20,
};

/* The job's own streams stay out of the command's reach, since a launcher waits until they are closed. Its
 * output goes to a file of a fixed size, which no command can make the node run out of memory with. */
static int make_output(void)
{
    int file = memfd_create("hook", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && tg_file_size_allowed(MAX_OUTPUT) && ftruncate(file, MAX_OUTPUT) == 0)
        fcntl(file, F_ADD_SEALS, F_SEAL_GROW);
    return file;
}

void tg_hooks_start(struct tg_hooks *hooks, const struct tg_control *control, const char *json)
{
    struct tg_hook *hook = hooks->each;
    while (hook < hooks->each + TG_COUNT(hooks->each) && hook->process)
        hook++;
    if (hook == hooks->each + TG_COUNT(hooks->each)) {
        tg_log("--on-alert's command is not run for this alert, because %zu earlier ones have not ended",
               TG_COUNT(hooks->each));
        return;
    }
    int input = memfd_create("alert", MFD_CLOEXEC);
    *hook = (struct tg_hook){.output = make_output(), .started_at = tg_now()};
    bool is_ready = input >= 0 && hook->output >= 0 && tg_write_at(input, json, strlen(json), 0) &&
                    tg_write_at(input, "\n", 1, strlen(json));
    int cause =
        is_ready ? tg_start_command(control->settings.on_alert, input, hook->output, &hook->process) : errno;
    if (input >= 0)
        close(input);
    if (!cause)
        return;
    if (hook->output >= 0)
        close(hook->output);
    hook->process = 0;
    tg_log("cannot run --on-alert's command: %s", strerror(cause));
}

static void report_failure(const struct tg_hook *hook, const char *how)
{
    char output[SHOWN_BYTES + 1] = "";
    off_t end = lseek(hook->output, 0, SEEK_CUR), length = TG_MIN(end, SHOWN_BYTES);
    tg_read_at(hook->output, output, (size_t)TG_MAX(length, 0), (uint64_t)(end - length));
    for (size_t i = strlen(output); i > 0 && output[i - 1] == '\n';)
        output[--i] = '\0';
    const char *line = strrchr(output, '\n');
    struct tg_bytes storage = {0};
    tg_log("--on-alert's command %s%s%s", how, *output ? ": " : "",
           tg_text_for_terminal(line ? line + 1 : output, &storage));
    free(storage.items);
}

bool tg_hooks_attend(struct tg_hooks *hooks, int64_t limit)
{
    bool has_any = false;
    for (struct tg_hook *hook = hooks->each; hook < hooks->each + TG_COUNT(hooks->each); hook++) {
        int status = 0;
        if (!hook->process)
            continue;
        int64_t age = tg_now() - hook->started_at;
        bool runs = waitpid(hook->process, &status, WNOHANG) == 0;
        if (runs && age < limit) {
            has_any = true;
            continue;
        }
        /* One that is stuck in the kernel could not be waited for, and stays a zombie until the agent ends.
         */
        if (runs && kill(-hook->process, SIGKILL) == 0)
            report_failure(hook, tg_path_format("was killed after %s", tg_duration(age).text).text);
        else if (WIFSIGNALED(status))
            report_failure(hook, tg_path_format("died of signal %d", WTERMSIG(status)).text);
        else if (status != 0)
            report_failure(hook, tg_path_format("failed with status %d", WEXITSTATUS(status)).text);
        close(hook->output);
        hook->process = 0;
    }
    return has_any;
}
