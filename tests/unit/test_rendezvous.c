/* A rank that looks at the rendezvous while another concludes it and leaves. */
#include <dirent.h>
#include <dlfcn.h>
#include <unistd.h>

#include "core/clock.h"
#include "runtime/control/rendezvous.h"
#include "support.h"

static struct tg_control *quick_rank;
static int listings_until_it_ends, speakers;

static void end_quick_rank(void)
{
    speakers += tg_rendezvous_hold(quick_rank, TG_SECOND, TG_RELUCTANT_RANK);
    tg_rendezvous_leave(quick_rank);
}

int closedir(DIR *folder)
{
    if (--listings_until_it_ends == 0)
        end_quick_rank();
    int (*real)(DIR *);
    *(void **)&real = dlsym(RTLD_NEXT, "closedir");
    return real(folder);
}

static struct tg_control *entered_rank(int rank, struct tg_path trace)
{
    struct tg_control *control = tg_allocate(1, sizeof *control);
    control->launch =
        (struct tg_launch){.rank = rank, .world_size = 2, .local_size = 2, .job = (uint64_t)getpid()};
    control->setup.rendezvous_folder = tg_path_folder(trace.text);
    tg_rendezvous_enter(control, TG_TRACED_RANK);
    return control;
}

static void expect_one_outcome_and_one_speaker(enum tg_attendee slow_attendee)
{
    for (int listing = 1; listing <= 2; listing++) {
        struct tg_path trace = temporary_path();
        quick_rank = entered_rank(0, trace);
        struct tg_control *slow_rank = entered_rank(1, trace);
        listings_until_it_ends = listing;
        speakers = 0;
        bool speaks = tg_rendezvous_hold(slow_rank, TG_SECOND, slow_attendee);
        tg_rendezvous_leave(slow_rank);
        assert_int_equal(quick_rank->states.rendezvous, TG_RENDEZVOUS_SOME_ABSENT);
        assert_int_equal(slow_rank->states.rendezvous, TG_RENDEZVOUS_SOME_ABSENT);
        assert_int_equal(speakers + speaks, 1);
        free(quick_rank);
        free(slow_rank);
    }
}

static void two_reluctant_ranks_give_one_message(void **state)
{
    (void)state;
    expect_one_outcome_and_one_speaker(TG_RELUCTANT_RANK);
}

static void no_rank_awaits_a_gather_that_another_has_refused(void **state)
{
    (void)state;
    expect_one_outcome_and_one_speaker(TG_TRACED_RANK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_reluctant_ranks_give_one_message),
        cmocka_unit_test(no_rank_awaits_a_gather_that_another_has_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
