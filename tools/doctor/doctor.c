/* `tracegather doctor`: runs each check of checks.h, and prints the results as text or JSON. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../command.h"
#include "checks.h"
#include "export/output/json.h"

static const char help[] =
    "usage: tracegather doctor [--json] [-o TRACE] [--spool-dir FOLDER] [--spool-limit SIZE]\n"
    "\n"
    "Says what this machine can trace, and how to fix what it cannot. It reads run's options and variables.\n"
    "It fails only if no trace could be made. For example, on a compute node:\n"
    "\n"
    "  srun --gpus 1 tracegather doctor -o /scratch/trace.h5\n";

enum {
    TIMEOUT_SECONDS = 60 /* a driver can take long to start */
};

static const struct {
    const char *name;
    tg_check *check;
} checks[] = {
    {"install", tg_check_install}, {"MPI", tg_check_mpi},           {"NVTX", tg_check_nvtx},
    {"driver", tg_check_driver},   {"CUPTI", tg_check_cupti},       {"NCCL", tg_check_nccl},
    {"clock", tg_check_clock},     {"spool", tg_check_spool},       {"output", tg_check_output},
    {"perf", tg_check_perf},       {"ptrace", tg_check_ptrace},     {"sched", tg_check_schedstat},
    {"NVML", tg_check_nvml},       {"fabric", tg_check_infiniband},
};

/* A check that crashes or hangs, as a broken driver can make it, must not end the command. */
static struct tg_checkup run_in_child(tg_check *check, const struct tg_settings *settings)
{
    struct tg_checkup *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        tg_out_of_memory();
    pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_SECONDS);
        *shared = check(settings);
        _exit(0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
        *shared = tg_checkup_of(TG_LIMITED, "repair or update that part; --sources leaves it out meanwhile",
                                "the check %s",
                                child < 0                                            ? "could not start"
                                : WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "hung"
                                                                                     : "crashed");
    struct tg_checkup checkup = *shared;
    munmap(shared, sizeof *shared);
    return checkup;
}

static const char *const healths[] = {"ok", "limited", "broken"};

static void print_checkup(const char *name, const struct tg_checkup *checkup)
{
    struct tg_bytes storage = {0};
    printf("%-9s%-9s%s\n", name, healths[checkup->health], tg_text_for_terminal(checkup->finding, &storage));
    if (checkup->fix)
        printf("%18sfix: %s\n", "", checkup->fix);
    fflush(stdout);
    free(storage.items);
}

static void write_checkup(struct tg_json *json, const char *name, const struct tg_checkup *checkup)
{
    tg_json_new_line(json);
    tg_json_open(json, name, '{');
    tg_json_text(json, "health", healths[checkup->health]);
    tg_json_text(json, "finding", checkup->finding);
    if (checkup->fix)
        tg_json_text(json, "fix", checkup->fix);
    tg_json_close(json, '}');
}

static int examine(const struct tg_settings *settings, bool as_json)
{
    struct tg_json json = {as_json ? tg_output_open("-") : NULL};
    if (as_json && !json.output)
        return TG_FAILED;
    if (as_json)
        tg_json_open(&json, NULL, '{');
    bool broken = false;
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < TG_COUNT(checks); i++) {
        struct tg_checkup checkup = run_in_child(checks[i].check, settings);
        broken |= checkup.health == TG_BROKEN;
        if (as_json)
            write_checkup(&json, checks[i].name, &checkup);
        else
            print_checkup(checks[i].name, &checkup);
    }
    if (as_json)
        tg_output_text(json.output, "}\n");
    bool written = as_json ? tg_output_close(json.output, true) : tg_finish_output() == TG_OK;
    return written && !broken ? TG_OK : TG_FAILED;
}

int tg_command_doctor(int argc, char **argv)
{
    static struct tg_settings settings;
    int count = 0, used;
    for (int i = 0; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            fputs(help, stdout);
            return tg_finish_output();
        }
        if (strcmp(argv[i], "--json") != 0)
            argv[count++] = argv[i];
    }
    if (!tg_settings_read(&settings, count, argv, &used))
        return TG_BAD_USAGE;
    if (used < count) {
        tg_log("doctor takes only options, not '%s'", argv[used]);
        return TG_BAD_USAGE;
    }
    tg_settings_check_variables();
    return examine(&settings, count < argc);
}
