/* `tracegather run` creates the rank's control block, starts its helpers, and runs the program with our
 * library preloaded. It either becomes the program or stays as its parent, as the delivery plan says. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "core/stack.h"
#include "executable.h"
#include "runtime/control/control_file.h"
#include "runtime/control/helpers.h"
#include "runtime/control/injection.h"
#include "runtime/control/messages.h"
#include "supervise.h"

static const char usage[] =
    "usage: [mpirun -n N | srun] tracegather run [-o TRACE] [OPTIONS] -- PROGRAM [ARGUMENTS]\n"
    "\n"
    "Runs the program and records its NVTX ranges, MPI calls and GPU work into one trace for the whole job.\n"
    "Launch every rank through it. With no schedule the whole run is recorded. For example:\n"
    "\n"
    "  mpirun -n 4 tracegather run --step-range step --wait 1 --warmup 2 --active 3 -- ./app\n"
    "\n"
    "records steps 3-5, 9-11 and so on. Each option is also a variable; the option wins.\n"
    "\n";

struct launch {
    char **command;
    struct tg_executable executable;
    struct tg_control *control; /* It is NULL if the program runs untraced. */
    struct tg_path library;
};

/* Returns the status that a shell would give. */
static int report_unrunnable(const char *program, int cause)
{
    tg_log("cannot run %s: %s", program, strerror(cause));
    return cause == ENOENT ? 127 : 126;
}

static void prepend(const char *variable, const char *item)
{
    const char *rest = getenv(variable);
    char *joined;
    if (asprintf(&joined, "%s%s%s", item, rest && *rest ? ":" : "", rest ? rest : "") < 0)
        joined = NULL;
    if (!joined || setenv(variable, joined, 1) != 0)
        tg_log("out of memory; the program runs untraced");
    free(joined);
}

static void prepare_environment(const struct launch *launch)
{
    const struct tg_control *control = launch->control;
    setenv(TG_CONTROL_VARIABLE, tg_control_name(control), 1);
    tg_launch_export();
    tg_export_nccl_plugin(&control->settings, launch->library.text);
    if (!tg_export_injection(launch->library.text) && control->launch.rank == 0)
        tg_log("NVTX_INJECTION64_PATH or CUDA_INJECTION64_PATH names another tool, which gets those events "
               "instead");

    /* LD_PRELOAD has no way to quote a space or a colon. */
    struct tg_path link = tg_control_file(control, "libtracegather.so");
    bool linked = strpbrk(launch->library.text, " :") && symlink(launch->library.text, link.text) == 0;
    prepend("LD_PRELOAD", linked ? link.text : launch->library.text);
    /* Any descendant may use AddressSanitizer. The user's own options come later, and so win. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static _Noreturn void become_program(void *context)
{
    const struct launch *launch = context;
    if (launch->control)
        prepare_environment(launch);
    /* If `run` could have no child, the program must finish the rank. */
    if (launch->control && launch->control->setup.owner == getpid())
        launch->control->setup.owner_is_run = false;
    execvp(launch->command[0], launch->command);
    _exit(report_unrunnable(launch->command[0], errno));
}

static void warn_of_useless_settings(const struct tg_settings *settings, int world_size)
{
    tg_settings_check_variables();
    int recorded = 0;
    while (recorded < world_size && !tg_list_contains(settings->ranks, recorded))
        recorded++;
    if (recorded == world_size)
        tg_log("--ranks %s names none of this job's %d ranks, so nothing is recorded", settings->ranks,
               world_size);
    if (strncasecmp(settings->step_range, "MPI_", strlen("MPI_")) == 0 &&
        !tg_mpi_call_named(settings->step_range))
        tg_log("%s is no MPI call that is recorded, so only a range of that name starts a step",
               settings->step_range);
    if (settings->step_range[0] && !tg_mpi_call_named(settings->step_range) && !strstr(TG_SOURCES, "nvtx"))
        tg_log("this tracegather was built without NVTX, so --step-range sees no NVTX range");
}

static struct tg_control *create_control(struct launch *launch, struct tg_settings *settings)
{
    struct tg_launch job = tg_launch_detect();
    if (job.world_size > 1)
        tg_log_set_rank(job.rank);
    launch->library = tg_path_installed(TG_LIBRARY_FILE);
    if (access(launch->library.text, R_OK) != 0) {
        tg_log("cannot read %s: %s; the program runs untraced", launch->library.text, strerror(errno));
        return NULL;
    }
    if (launch->executable.is_static) {
        if (job.rank == 0)
            tg_log("%s is statically linked, so it runs untraced", launch->command[0]);
        return NULL;
    }
    if (job.rank == 0)
        warn_of_useless_settings(settings, job.world_size);
    struct tg_delivery_plan delivery = tg_delivery_decide(&(struct tg_delivery_facts){
        .launch = job,
        .mode = (enum tg_mpi_mode)settings->mpi,
        .kills_strays = tg_launch_kills_strays(),
        .links_mpi = launch->executable.links_mpi,
    });
    if (delivery.mode != settings->mpi && job.rank == 0)
        tg_log("%s links MPI, so --mpi agent is treated as --mpi auto", launch->command[0]);
    settings->mpi = delivery.mode;
    struct tg_control *control = tg_control_create(settings, job, launch->command);
    if (control) {
        control->setup.is_under_run = true;
        control->setup.owner_is_run = delivery.run_stays;
        control->setup.run_settings = *settings;
    }
    return control;
}

static bool print_any_help(int argc, char **argv)
{
    for (int i = 0; i < argc && argv[i][0] == '-' && strcmp(argv[i], "--") != 0; i++) {
        if (strcmp(argv[i], "--help-markdown") == 0) {
            tg_settings_print_markdown(stdout);
            return true;
        }
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            fputs(usage, stdout);
            tg_settings_print_help(stdout);
            return true;
        }
    }
    return false;
}

static int run(int argc, char **argv)
{
    static struct tg_settings settings;
    int used;
    if (print_any_help(argc, argv))
        return tg_finish_output();
    tg_occupy_standard_streams();
    tg_messages_guard(NULL);
    if (!tg_settings_read(&settings, argc, argv, &used))
        return TG_BAD_USAGE;
    if (used == argc) {
        tg_log("no program was named: tracegather run [OPTIONS] -- PROGRAM [ARGUMENTS]");
        return TG_BAD_USAGE;
    }
    struct launch launch = {.command = argv + used};
    int cause = tg_executable_inspect(launch.command[0], &launch.executable);
    if (cause)
        return report_unrunnable(launch.command[0], cause);

    struct tg_control *control = launch.control = settings.off ? NULL : create_control(&launch, &settings);
    if (!control) {
        /* A program that is linked to the library must not start tracing by itself. */
        setenv("TRACEGATHER_OFF", "1", 1);
        become_program(&launch);
    }
    tg_helpers_start(control);
    if (!control->setup.owner_is_run)
        become_program(&launch);
    int status = tg_supervise(become_program, &launch);
    tg_helpers_finish(control, status == 0);
    tg_end_like(status);
}

struct call {
    int argc, status;
    char **argv;
};

static void call_run(void *context)
{
    struct call *call = context;
    call->status = run(call->argc, call->argv);
}

int tg_command_run(int argc, char **argv)
{
    struct call call = {.argc = argc, .argv = argv};
    tg_call_despite_stack_limit(call_run, &call);
    return call.status;
}
