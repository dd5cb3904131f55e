#include "agent/sampling/counters/proc.h"

#include <string.h>
#include <unistd.h>

#include "agent/stacks/capture.h"
#include "core/clock.h"
#include "core/files.h"
#include "core/text.h"

/* proc(5) numbers the fields from 1. */
enum {
    STATE = 3,
    MINOR_FAULTS = 10,
    MAJOR_FAULTS = 12,
    USER_TIME = 14,
    SYSTEM_TIME = 15,
    LAST_CORE = 39,
};

int64_t tg_ticks_to_nanoseconds(int64_t ticks)
{
    return ticks * (TG_SECOND / sysconf(_SC_CLK_TCK));
}

/* The name may hold any character, so the fields begin after the last bracket. */
bool tg_read_stat(int file, struct tg_stat *stat)
{
    char text[1024];
    tg_reread(file, text, sizeof text);
    char *name = strchr(text, '('), *end = strrchr(text, ')');
    if (!name || !end || !end[1])
        return false;
    *end = '\0';
    int64_t fields[LAST_CORE + 1] = {0};
    const char *next = end + 1;
    for (int field = STATE; next && field <= LAST_CORE; field++) {
        next++;
        tg_take_number(&next, INT64_MAX, &fields[field]);
        next = strchr(next, ' ');
    }
    *stat = (struct tg_stat){.is_runnable = end[2] == 'R',
                             .minor_faults = fields[MINOR_FAULTS],
                             .major_faults = fields[MAJOR_FAULTS],
                             .user_time = tg_ticks_to_nanoseconds(fields[USER_TIME]),
                             .system_time = tg_ticks_to_nanoseconds(fields[SYSTEM_TIME]),
                             .last_core = (int)fields[LAST_CORE]};
    tg_copy_text(stat->name, sizeof stat->name, name + 1);
    return true;
}

bool tg_read_thread_stat(pid_t process, pid_t thread, struct tg_stat *stat)
{
    int file = tg_open_thread_file(process, thread, "stat");
    if (file < 0)
        return false;
    bool read = tg_read_stat(file, stat);
    close(file);
    return read;
}

int64_t tg_counter_in(const char *text, const char *key)
{
    for (const char *found = strstr(text, key); found; found = strstr(found + 1, key))
        if (found == text || found[-1] == '\n')
            return strtoll(found + strlen(key), NULL, 10);
    return 0;
}
