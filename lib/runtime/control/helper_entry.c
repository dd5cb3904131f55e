#include "runtime/control/helper_entry.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/log.h"
#include "runtime/control/control_file.h"
#include "runtime/control/helpers.h"
#include "runtime/control/messages.h"

#define HELPER_NICENESS 10
#define HELPER_DESCRIPTORS 1024
#define HELPER_THREAD_STACK (2 << 20)

/* Standard error stays open: it carries our messages, and mpirun waits until it is closed. */
static void close_inherited_descriptors(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int64_t number;
        if (tg_parse_number(entry->d_name, INT_MAX, &number) && number > TG_LOCK_DESCRIPTOR &&
            number != dirfd(descriptors))
            close((int)number);
    }
    if (descriptors)
        closedir(descriptors);
}

/* A rank may be bound to one core, while its launcher may use all the job's cores. If none of those is spare,
 * each helper stays on its rank's core. Ranks wait for each other, so their pauses had better coincide. */
static void move_to_spare_cores(const struct tg_control *control)
{
    cpu_set_t of_rank;
    if (sched_getaffinity(0, sizeof of_rank, &of_rank) != 0 ||
        CPU_COUNT(&of_rank) * control->launch.local_size < CPU_COUNT(&control->setup.launcher_cpus))
        sched_setaffinity(0, sizeof control->setup.launcher_cpus, &control->setup.launcher_cpus);
}

int tg_helper_niceness(void)
{
    int inherited = getpriority(PRIO_PROCESS, 0);
    return TG_MAX(inherited, HELPER_NICENESS);
}

void tg_helper_give_way(void)
{
    /* A process under SCHED_BATCH does not preempt another when it wakes. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, tg_helper_niceness());
    /* Where the kernel shares time between Unix sessions, a process's niceness counts only within its own. */
    FILE *group = fopen("/proc/self/autogroup", "we");
    if (group) {
        fprintf(group, "%d", HELPER_NICENESS);
        fclose(group);
    }
}

/* A helper inherits limits that were chosen for the program. */
static void live_within_limits(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < HELPER_DESCRIPTORS) {
        limit.rlim_cur = TG_MIN(limit.rlim_max, HELPER_DESCRIPTORS);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    /* Each thread would take 64 MiB of address space for a heap, and as much as `ulimit -s` for its stack. */
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, HELPER_THREAD_STACK);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

struct tg_control *tg_helper_enter(int argc, char **argv, const char *name)
{
    static struct tg_control *control;
    tg_occupy_standard_streams();
    tg_messages_guard(&control);
    control = argc >= 2 ? tg_control_open_as_helper(argv[1]) : NULL;
    if (!control) {
        tg_log("%s is started by 'tracegather run', not by hand", argv[0]);
        exit(TG_BAD_USAGE);
    }
    if (control->launch.world_size > 1)
        tg_log_set_rank(control->launch.rank);
    if (!tg_has_folder(control))
        return control;
    /* The program may have put a file of its own there, which we must neither write to nor hold open. */
    if (!tg_messages_may_print())
        dup2(STDOUT_FILENO, STDERR_FILENO);
    pid_t child = fork();
    if (child < 0 && tg_control_fail(control))
        tg_log("cannot start %s: %s; this rank is not traced", argv[0], strerror(errno));
    if (child > 0) {
        tg_pass_lock(tg_control_file(control, name).text, TG_LOCK_DESCRIPTOR, child);
        *(strcmp(name, TG_FILE_AGENT) == 0 ? &control->shared.agent : &control->shared.proxy) = child;
    }
    if (child != 0)
        _exit(child > 0 ? TG_OK : TG_FAILED);
    setsid();
    close_inherited_descriptors();
    move_to_spare_cores(control);
    live_within_limits();
    return control;
}

/* A zombie counts as dead. Its parent may not reap it until standard error closes, and we hold that open. */
bool tg_owner_is_alive(const struct tg_control *control)
{
    return control->setup.owner == 0 ||
           (tg_process_exists(control->setup.owner) && !tg_is_zombie(control->setup.owner));
}
