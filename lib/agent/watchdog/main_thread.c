#include "agent/watchdog/main_thread.h"

#include <string.h>

#include "agent/stacks/python.h"
#include "core/clock.h"
#include "core/map.h"

/* A search reads all of /proc, so it is made ever more seldom while it finds the same process. */
#define FIRST_SEARCH_INTERVAL (500 * TG_MILLISECOND)
#define LAST_SEARCH_INTERVAL (60 * TG_SECOND)

/* The place of a shorter sleep is not worth finding. */
#define LONG_SLEEP (400 * TG_MILLISECOND)
/* An earlier sleep is recent if it ended at most this many times its length before the present one began. */
#define RECENT_LENGTHS 8

static void find_process(struct tg_main_thread *thread, const struct tg_control *control, int64_t now)
{
    pid_t process = tg_known_main_process(control);
    if (!process) {
        if (now < thread->search_at && (!thread->process || tg_process_exists(thread->process)))
            return;
        struct tg_tasks processes = tg_processes_of_rank(control);
        process = tg_likely_main_process(&processes);
        free(processes.items);
    }
    if (process != thread->process)
        *thread = (struct tg_main_thread){process};
    thread->search_interval =
        TG_MIN(TG_MAX(2 * thread->search_interval, FIRST_SEARCH_INTERVAL), LAST_SEARCH_INTERVAL);
    thread->search_at = now + thread->search_interval;
}

static void read_own_file(const struct tg_main_thread *thread, const char *name, char *text, size_t size)
{
    tg_read_start_of(tg_path_format("/proc/%d/task/%d/%s", thread->process, thread->process, name).text, text,
                     size);
}

/* The file "status" ends with the thread's counts of context switches. Returns 0 for a thread that runs. */
static uint64_t activity_of(const struct tg_main_thread *thread)
{
    char status[16384];
    read_own_file(thread, "status", status, sizeof status);
    const char *counts = strstr(status, "\nvoluntary_ctxt_switches:");
    return counts && !strstr(status, "\nState:\tR") ? tg_hash_bytes(0, counts, strlen(counts)) : 0;
}

/* The file "syscall" ends with the stack pointer and the program counter, which both are the same at each
 * sleep on one path of native calls. Python's own calls do not move them. */
static uint64_t place_of_sleep(const struct tg_main_thread *thread)
{
    char line[256];
    read_own_file(thread, "syscall", line, sizeof line);
    const char *last = strrchr(line, ' ');
    const char *both = last ? memrchr(line, ' ', (size_t)(last - line)) : NULL;
    struct tg_stack stack = {0};
    struct tg_python *python = tg_python_open(thread->process);
    if (python) {
        tg_python_join(python, thread->process, &stack);
        tg_python_close(python);
    }
    return tg_hash_bytes(tg_hash_bytes(0, stack.spots, stack.depth * sizeof *stack.spots), both ? both : "",
                         both ? strlen(both) : 0);
}

void tg_main_thread_look(struct tg_main_thread *thread, const struct tg_control *control, int64_t now)
{
    if (!(control->settings.sources & TG_SOURCE_STACKS))
        return;
    find_process(thread, control, now);
    uint64_t activity = thread->process ? activity_of(thread) : 0;
    if (activity && activity == thread->activity) {
        thread->asleep_since = thread->active_at;
        if (!thread->place && now - thread->asleep_since >= LONG_SLEEP)
            thread->place = place_of_sleep(thread);
        return;
    }
    if (thread->place)
        thread->sleeps[thread->sleep_count++ % TG_COUNT(thread->sleeps)] =
            (struct tg_past_sleep){thread->place, now - thread->asleep_since, now};
    thread->activity = activity;
    thread->active_at = now;
    thread->asleep_since = 0;
    thread->place = 0;
}

int64_t tg_usual_sleep(const struct tg_main_thread *thread)
{
    int64_t longest = 0;
    for (size_t i = 0; thread->place && i < TG_COUNT(thread->sleeps); i++) {
        const struct tg_past_sleep *sleep = &thread->sleeps[i];
        if (sleep->place == thread->place &&
            thread->asleep_since - sleep->ended_at <= RECENT_LENGTHS * sleep->length)
            longest = TG_MAX(longest, sleep->length);
    }
    return longest;
}
