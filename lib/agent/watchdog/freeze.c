#include "agent/watchdog/freeze.h"

#include <inttypes.h>
#include <string.h>

#include "core/files.h"

static bool file_has(struct tg_path path, const char *wanted)
{
    char text[256];
    tg_read_start_of(path.text, text, sizeof text);
    return strstr(text, wanted) != NULL;
}

/* Each line is "ID:CONTROLLERS:PATH", and version 2 of cgroups lists no controllers. */
static bool is_cgroup_frozen(const char *root, const char *task)
{
    char text[8192], *rest;
    tg_read_start_of(tg_path_format("%s/cgroup", task).text, text, sizeof text);
    for (const char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *path = strchr(line, '/');
        if (!path)
            continue;
        if (strstr(line, ":freezer:") &&
            file_has(tg_path_format("%s/sys/fs/cgroup/freezer%s/freezer.state", root, path), "FROZEN"))
            return true;
        if (strncmp(line, "0::", 3) == 0 &&
            file_has(tg_path_format("%s/sys/fs/cgroup%s/cgroup.events", root, path), "frozen 1"))
            return true;
    }
    return false;
}

enum tg_freeze tg_freeze_of(const char *root, int64_t process, int64_t thread)
{
    struct tg_path task = tg_path_format("%s/proc/%" PRId64 "/task/%" PRId64, root, process, thread);
    char status[512];
    tg_read_start_of(tg_path_format("%s/status", task.text).text, status, sizeof status);
    return strstr(status, "\nState:\tT")       ? TG_FROZEN_BY_SIGNAL
           : strstr(status, "\nState:\tt")     ? TG_FROZEN_BY_DEBUGGER
           : is_cgroup_frozen(root, task.text) ? TG_FROZEN_BY_CGROUP
                                               : TG_NOT_FROZEN;
}
