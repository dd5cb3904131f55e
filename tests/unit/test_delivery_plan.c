/* The choice of delivery, as tables of named cases. */
#include "core/array.h"
#include "runtime/control/delivery_plan.h"
#include "support.h"

#define ALONE .launch = {.world_size = 1}
#define MPIRUN .launch = {.world_size = 4, .local_size = 2, .offers_mpi = true}
#define TORCHRUN .launch = {.world_size = 4}
#define FOLDER .has_folder = true
#define AGENT .mode = TG_MPI_AGENT
#define PROGRAM .mode = TG_MPI_PROGRAM
#define CLAIMED .mpi_owner = TG_MPI_OF_PROGRAM
#define SUCCEEDED .job = TG_JOB_SUCCEEDED
#define ABSENT .rendezvous = TG_RENDEZVOUS_SOME_ABSENT
#define FAILED .job = TG_JOB_FAILED

struct row {
    const char *name;
    struct tg_delivery_facts facts;
    int expected;
};

#define CHECK(rows, field) \
    for (size_t i = 0; i < TG_COUNT(rows); i++) \
    check(&(rows)[i], #field, (int)tg_delivery_decide(&(rows)[i].facts).field)

static void check(const struct row *row, const char *field, int found)
{
    if (found != row->expected)
        fail_msg("%s: %s is %d, not %d", row->name, field, found, row->expected);
}

static void routes(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"one rank", {ALONE, FOLDER}, TG_ROUTE_DIRECT},
        {"one rank that uses MPI", {ALONE, FOLDER, CLAIMED}, TG_ROUTE_DIRECT},
        {"one rank that defers", {ALONE, FOLDER, .defers = true}, TG_ROUTE_NONE},
        {"an MPI program", {MPIRUN, FOLDER, CLAIMED}, TG_ROUTE_PROGRAM_CALLS},
        {"an MPI program that defers", {MPIRUN, FOLDER, CLAIMED, .defers = true}, TG_ROUTE_NONE},
        {"an MPI program with no folder", {MPIRUN, CLAIMED}, TG_ROUTE_PROGRAM_CALLS},
        {"threads, no profile", {MPIRUN, FOLDER, CLAIMED, .allows_threads = true}, TG_ROUTE_PROGRAM_CALLS},
        {"a profile, no threads", {MPIRUN, FOLDER, CLAIMED, .has_profile = true}, TG_ROUTE_PROGRAM_CALLS},
        {"a profile with threads",
         {MPIRUN, FOLDER, CLAIMED, .has_profile = true, .allows_threads = true},
         TG_ROUTE_PROGRAM_THREAD},
        {"--mpi agent", {MPIRUN, FOLDER, AGENT}, TG_ROUTE_PROXY},
        {"--mpi agent that defers", {MPIRUN, FOLDER, AGENT, .defers = true}, TG_ROUTE_NONE},
        {"the program is quicker than the proxy",
         {MPIRUN, FOLDER, AGENT, CLAIMED, .proxy_was_started = true},
         TG_ROUTE_PROGRAM_CALLS},
        {"a profile, before any MPI_Init", {MPIRUN, FOLDER, .has_profile = true}, TG_ROUTE_LATE_PROXY},
        {"untraced ranks", {MPIRUN, FOLDER, CLAIMED, ABSENT}, TG_ROUTE_NONE},
        {"auto, before any MPI_Init", {MPIRUN, FOLDER}, TG_ROUTE_LATE_PROXY},
        {"auto, after a success", {MPIRUN, FOLDER, SUCCEEDED}, TG_ROUTE_LATE_PROXY},
        {"auto, after a failure", {MPIRUN, FOLDER, FAILED}, TG_ROUTE_NONE},
        {"auto, with a proxy already",
         {MPIRUN, FOLDER, SUCCEEDED, .proxy_was_started = true},
         TG_ROUTE_PROXY},
        {"--mpi program, and no MPI_Init", {MPIRUN, FOLDER, PROGRAM, SUCCEEDED}, TG_ROUTE_NONE},
        {"torchrun", {TORCHRUN, FOLDER, SUCCEEDED}, TG_ROUTE_NONE},
        {"torchrun with --mpi agent", {TORCHRUN, FOLDER, AGENT}, TG_ROUTE_NONE},
        {"no folder, --mpi agent, running", {MPIRUN, AGENT}, TG_ROUTE_NONE},
        {"no folder, --mpi agent, succeeded", {MPIRUN, AGENT, SUCCEEDED}, TG_ROUTE_LATE_PROXY},
        {"no folder, --mpi agent, failed", {MPIRUN, AGENT, FAILED}, TG_ROUTE_NONE},
        {"no folder, auto, succeeded", {MPIRUN, SUCCEEDED}, TG_ROUTE_NONE},
    };
    CHECK(rows, route);
}

static void fallbacks(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"no gather was due", {TORCHRUN, SUCCEEDED}, TG_FALLBACK_MERGE_AT_EXIT},
        {"events after the gather", {MPIRUN, SUCCEEDED, .gather = TG_GATHER_DONE}, TG_FALLBACK_MERGE_AT_EXIT},
        {"an abandoned gather",
         {MPIRUN, SUCCEEDED, .gather = TG_GATHER_ABANDONED},
         TG_FALLBACK_MERGE_AT_EXIT},
        {"an unfinished gather", {MPIRUN, SUCCEEDED, .gather = TG_GATHER_RUNNING}, TG_FALLBACK_MERGE_IF_LAST},
        {"a proxy that died early",
         {MPIRUN, SUCCEEDED, .proxy_was_started = true},
         TG_FALLBACK_MERGE_IF_LAST},
        {"a failed job", {MPIRUN, FAILED}, TG_FALLBACK_LEAVE_PART},
        {"a failed job with a profile", {MPIRUN, FAILED, .has_profile = true}, TG_FALLBACK_MERGE_AT_EXIT},
        {"a failed rank of torchrun", {TORCHRUN, FAILED, .is_nested = true}, TG_FALLBACK_MERGE_AT_EXIT},
        {"--defer", {MPIRUN, SUCCEEDED, .has_profile = true, .defers = true}, TG_FALLBACK_LEAVE_PART},
        {"failed tracing",
         {MPIRUN, SUCCEEDED, .has_profile = true, .has_failed = true},
         TG_FALLBACK_LEAVE_PART},
        {"a dead agent", {MPIRUN, SUCCEEDED, .agent_is_gone = true}, TG_FALLBACK_SPOOL},
        {"a dead agent that defers",
         {ALONE, FAILED, .defers = true, .agent_is_gone = true},
         TG_FALLBACK_SPOOL},
    };
    CHECK(rows, fallback);
}

static void modes(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"auto", {MPIRUN}, TG_MPI_AUTO},
        {"auto, MPI linked", {MPIRUN, .links_mpi = true}, TG_MPI_AUTO},
        {"agent", {MPIRUN, AGENT}, TG_MPI_AGENT},
        {"agent, MPI linked", {MPIRUN, AGENT, .links_mpi = true}, TG_MPI_AUTO},
    };
    CHECK(rows, mode);
    static const struct row fixed[] = {
        {"auto", {MPIRUN}, false},
        {"program", {MPIRUN, PROGRAM}, false},
        {"agent", {MPIRUN, AGENT}, true},
        {"after MPI_Init", {MPIRUN, CLAIMED}, true},
    };
    CHECK(fixed, mode_is_fixed);
}

static void run_stays_unless_the_program_finishes_the_trace(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"a script", {MPIRUN}, true},
        {"an MPI program", {MPIRUN, .links_mpi = true}, false},
        {"an MPI program with one rank", {ALONE, .links_mpi = true}, true},
        {"--mpi agent", {MPIRUN, AGENT}, true},
        {"--mpi agent for an MPI program", {MPIRUN, AGENT, .links_mpi = true}, false},
        {"--mpi program", {ALONE, PROGRAM}, false},
        {"an MPI program under Slurm", {MPIRUN, .links_mpi = true, .kills_strays = true}, true},
        {"--mpi program under Slurm", {MPIRUN, PROGRAM, .kills_strays = true}, true},
    };
    CHECK(rows, run_stays);
}

static void who_takes_part_in_the_gather(void **state)
{
    (void)state;
    static const struct row can[] = {
        {"mpirun", {MPIRUN}, true},
        {"--defer", {MPIRUN, .defers = true}, false},
        {"torchrun", {TORCHRUN}, false},
        {"one rank", {.launch = {.world_size = 1, .offers_mpi = true}}, false},
    };
    CHECK(can, can_gather);
    static const struct row starts[] = {{"--defer", {MPIRUN, .defers = true}, true},
                                        {"one rank", {ALONE}, false}};
    CHECK(starts, program_starts_gather);
    static const struct row relay[] = {
        {"torchrun", {TORCHRUN, FOLDER}, true},
        {"torchrun with --defer", {TORCHRUN, FOLDER, .defers = true}, false},
        {"one rank", {ALONE, FOLDER}, false},
        {"mpirun", {MPIRUN, FOLDER}, false},
        {"mpirun with untraced ranks", {MPIRUN, FOLDER, ABSENT}, true},
        {"a profile under mpirun", {MPIRUN, FOLDER, .has_profile = true}, true},
        {"a profile with a proxy", {MPIRUN, FOLDER, AGENT, .has_profile = true}, false},
        {"a profile that has a gather",
         {MPIRUN, FOLDER, .has_profile = true, .gather = TG_GATHER_RUNNING},
         false},
    };
    CHECK(relay, relays);
    static const struct row awaits[] = {
        {"no profile", {MPIRUN, AGENT}, false},
        {"a profile", {MPIRUN, AGENT, .has_profile = true}, true},
        {"a profile under run --mpi agent",
         {MPIRUN, AGENT, .has_profile = true, .run_chose_proxy = true},
         false},
    };
    CHECK(awaits, proxy_awaits_first_step);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(routes),
        cmocka_unit_test(fallbacks),
        cmocka_unit_test(modes),
        cmocka_unit_test(run_stays_unless_the_program_finishes_the_trace),
        cmocka_unit_test(who_takes_part_in_the_gather),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
