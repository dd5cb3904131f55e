/* The transitions of a control block's states: who wins a race, and what is refused. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/array.h"
#include "runtime/control/states.h"
#include "support.h"

static int create_states(void **state)
{
    *state = tg_allocate(1, sizeof(struct tg_states));
    return 0;
}

static int free_states(void **state)
{
    free(*state);
    return 0;
}

static void the_first_claim_of_mpi_stands(void **state)
{
    struct tg_states *states = *state;
    assert_true(tg_states_claim_mpi(states, TG_MPI_OF_PROXY));
    assert_false(tg_states_claim_mpi(states, TG_MPI_OF_PROGRAM));
    assert_true(tg_states_claim_mpi(states, TG_MPI_OF_PROXY));
    assert_int_equal(states->mpi_owner, TG_MPI_OF_PROXY);
}

static void a_success_outlasts_the_owner(void **state)
{
    struct tg_states *states = *state;
    tg_states_end_job(states, true);
    tg_states_lose_owner(states);
    assert_int_equal(states->job, TG_JOB_SUCCEEDED);
}

static void a_profile_that_starts_again_is_not_idle(void **state)
{
    struct tg_states *states = *state;
    tg_states_request_idle(states);
    tg_states_become_busy(states);
    tg_states_confirm_idle(states);
    assert_int_equal(states->idle, TG_BUSY);
    tg_states_request_idle(states);
    tg_states_confirm_idle(states);
    assert_int_equal(states->idle, TG_IDLE);
}

static void a_late_rank_does_not_undo_the_withdrawal(void **state)
{
    struct tg_states *states = *state;
    tg_states_supersede(states);
    tg_states_withdraw(states);
    tg_states_supersede(states);
    assert_int_equal(states->tenure, TG_WITHDRAWN);
}

#ifndef NDEBUG
static bool aborts(void (*transition)(struct tg_states *), struct tg_states *states)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        transition(states);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

static void an_illegal_predecessor_fails_an_assertion(void **state)
{
    struct tg_states *states = *state;
    assert_true(aborts(tg_states_withdraw, states));
    assert_true(aborts(tg_states_complete_handover, states));
    assert_false(aborts(tg_states_close_writer, states));
    tg_states_fail_writer(states);
    assert_true(aborts(tg_states_close_writer, states));
    tg_states_start_gather(states);
    tg_states_end_gather(states, TG_GATHER_DONE);
    assert_true(aborts(tg_states_start_gather, states));
}
#endif

#define WITH_STATES(test) cmocka_unit_test_setup_teardown(test, create_states, free_states)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STATES(the_first_claim_of_mpi_stands),
        WITH_STATES(a_success_outlasts_the_owner),
        WITH_STATES(a_profile_that_starts_again_is_not_idle),
        WITH_STATES(a_late_rank_does_not_undo_the_withdrawal),
#ifndef NDEBUG
        WITH_STATES(an_illegal_predecessor_fails_an_assertion),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
