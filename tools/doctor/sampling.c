/* Checks what the agent needs to say why a rank is late: perf events, other processes' memory, the
 * scheduler's accounts, NVML and InfiniBand. Each is really tried, in the way in which the agent uses it. */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/sampling/counters/infiniband.h"
#include "agent/sampling/counters/nvml.h"
#include "agent/stacks/capture.h"
#include "agent/stacks/perf.h"
#include "checks.h"
#include "core/clock.h"
#include "core/files.h"

#define NO_SETTING (-100)

static int kernel_setting(const char *name)
{
    char text[16];
    tg_read_start_of(tg_path_format("/proc/sys/kernel/%s", name).text, text, sizeof text);
    return text[0] ? (int)strtol(text, NULL, 10) : NO_SETTING;
}

static bool has_seccomp_filter(void)
{
    return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0;
}

static const char container_fix[] = "allow the call in the container's seccomp profile; Docker does with "
                                    "--cap-add PERFMON and --cap-add SYS_PTRACE";

struct tg_checkup tg_check_perf(const struct tg_settings *settings)
{
    (void)settings;
    static const char lost[] = "running C, C++ and Fortran code gets no stacks, only its MPI call sites";
    struct tg_perf perf;
    if (tg_perf_open(&perf, getpid(), 10 * TG_MILLISECOND, 1, false))
        return tg_checkup_of(TG_WORKS, NULL, "perf events give the stacks of running threads");
    int cause = errno, level = kernel_setting("perf_event_paranoid");
    if (cause == ENOMEM)
        return tg_checkup_of(TG_LIMITED, "raise ulimit -l, or kernel.perf_event_mlock_kb",
                             "too little memory may be locked for perf events: %s", lost);
    if (level > 2 && geteuid() != 0)
        return tg_checkup_of(TG_LIMITED, "have root run: sysctl kernel.perf_event_paranoid=2",
                             "kernel.perf_event_paranoid is %d: %s", level, lost);
    if (has_seccomp_filter())
        return tg_checkup_of(TG_LIMITED, container_fix,
                             "perf_event_open is refused under a seccomp filter (%s): %s", strerror(cause),
                             lost);
    return tg_checkup_of(
        TG_LIMITED,
        "use a kernel with CONFIG_PERF_EVENTS and kernel.perf_event_paranoid=2, whose security "
        "modules allow them",
        "perf events are refused (%s): %s", strerror(cause), lost);
}

/* Returns 0 or an errno value. */
static int read_from(pid_t process)
{
    static char original, copy;
    char text[8];
    if (process_vm_readv(process, &(struct iovec){&copy, 1}, 1, &(struct iovec){&original, 1}, 1, 0) != 1)
        return errno;
    return tg_reread(tg_open_thread_file(process, process, "syscall"), text, sizeof text) ? 0 : EACCES;
}

/* The reader is a child, so that like the agent it is not an ancestor of the process that names it. */
static int try_reading(void)
{
    int gate[2], status = 0;
    pid_t reader = pipe(gate) == 0 ? fork() : -1;
    if (reader < 0)
        return errno;
    if (reader == 0) {
        close(gate[1]);
        (void)!read(gate[0], &(char){0}, 1);
        _exit(read_from(getppid()));
    }
    prctl(PR_SET_PTRACER, (unsigned long)reader, 0, 0, 0);
    close(gate[1]);
    waitpid(reader, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

struct tg_checkup tg_check_ptrace(const struct tg_settings *settings)
{
    (void)settings;
    static const char lost[] = "blocked threads, Python code and hangs get no stacks";
    int cause = try_reading(), scope = kernel_setting("yama/ptrace_scope");
    if (cause == 0)
        return tg_checkup_of(TG_WORKS, NULL,
                             "the agent may read the stacks of blocked threads and of Python%s",
                             scope == 1 ? ", since each rank names it to Yama" : "");
    if (scope > 1)
        return tg_checkup_of(TG_LIMITED,
                             "have root run: sysctl kernel.yama.ptrace_scope=1; leaving 3 takes a reboot",
                             "kernel.yama.ptrace_scope is %d: %s", scope, lost);
    return tg_checkup_of(
        TG_LIMITED, has_seccomp_filter() ? container_fix : "allow ptrace in the system's security module",
        "another process's memory cannot be read (%s): %s", strerror(cause), lost);
}

/* A kernel that does not count gives zeros, and this process has certainly had a slice. */
struct tg_checkup tg_check_schedstat(const struct tg_settings *settings)
{
    (void)settings;
    char text[96];
    tg_sleep(TG_MILLISECOND);
    tg_reread(tg_open_thread_file(getpid(), getpid(), "schedstat"), text, sizeof text);
    if (!strpbrk(text, "123456789"))
        return tg_checkup_of(
            TG_LIMITED, "use a kernel with CONFIG_SCHED_INFO, and mount /proc",
            "no schedstat: computing cannot be told from waiting for a core, or from sleeping");
    return tg_checkup_of(TG_WORKS, NULL, "schedstat gives each thread's running and runnable time");
}

struct tg_checkup tg_check_nvml(const struct tg_settings *settings)
{
    (void)settings;
    static const char lost[] = "a throttled GPU is not told from a slow one";
    struct tg_nvml nvml;
    int result = tg_nvml_open(&nvml);
    if (result == TG_NVML_MISSING)
        return tg_checkup_of(
            TG_LIMITED,
            "run this on a GPU node; a container needs NVIDIA_DRIVER_CAPABILITIES=compute,utility",
            "no " TG_NVML_LIBRARY ": %s", lost);
    if (result == TG_NVML_TOO_OLD)
        return tg_checkup_of(TG_LIMITED, "update the driver", "NVML lacks a function: %s", lost);
    if (result != 0)
        return tg_checkup_of(TG_LIMITED, "check nvidia-smi", "NVML refuses to start (error %d): %s", result,
                             lost);
    return tg_checkup_of(TG_WORKS, NULL, "it gives the GPUs' clocks, and why they are held back");
}

struct tg_checkup tg_check_infiniband(const struct tg_settings *settings)
{
    (void)settings;
    struct tg_infiniband infiniband = {0};
    tg_infiniband_open(&infiniband);
    int ports = infiniband.active_ports;
    size_t counters = infiniband.counters.count;
    tg_infiniband_close(&infiniband);
    if (ports == 0)
        return tg_checkup_of(TG_WORKS, NULL,
                             "no active InfiniBand port in " TG_INFINIBAND_FOLDER
                             ", so slow transfers come without its counters");
    if (counters == 0)
        return tg_checkup_of(
            TG_LIMITED, "make the ports' counters in " TG_INFINIBAND_FOLDER " readable",
            "InfiniBand's counters cannot be read: slow transfers come without waits and errors");
    return tg_checkup_of(TG_WORKS, NULL, "InfiniBand's waits and errors, of %d active port%s", ports,
                         ports == 1 ? "" : "s");
}
