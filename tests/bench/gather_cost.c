/* Under mpirun, gather-cost flat|grouped: the real gather and clock sync with no program and no agent. Rank 0
 * prints its CPU time for a round in which nobody has anything to send, and the time of a clock sync. */
#include <stdio.h>
#include <string.h>

#include "clock_sync.h"
#include "core/array.h"
#include "core/clock.h"
#include "core/log.h"
#include "gather.h"
#include "runtime/control/control_file.h"

enum {
    ROUNDS = 21,
    SYNCS = 5,
};

/* Long enough for all that can arrive to have arrived, so that no poll is spent on waiting. */
#define ROOTS_PAUSE (60 * TG_MILLISECOND)

static bool is_flat;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_tg_gather_group_size(int ranks);
int __wrap_tg_gather_group_size(int ranks);

int __wrap_tg_gather_group_size(int ranks)
{
    return is_flat ? ranks : __real_tg_gather_group_size(ranks);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int64_t cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return tg_nanoseconds(now);
}

static int64_t median_round(struct tg_gather *gather)
{
    int64_t spent[ROUNDS] = {0};
    for (int round = 0; round < ROUNDS;) {
        tg_sleep(ROOTS_PAUSE);
        int64_t began = cpu_time();
        tg_gather_poll(gather);
        spent[round] += cpu_time() - began;
        /* Only a gather that rests between rounds asks for a long pause. */
        round += tg_gather_poll(gather) - tg_now() > 10 * TG_MILLISECOND;
    }
    tg_sort(spent, ROUNDS, sizeof *spent, tg_compare_int64);
    return spent[ROUNDS / 2];
}

static int64_t shortest_sync(struct tg_control *control)
{
    struct tg_clock_sync sync = {control, MPI_COMM_WORLD,
                                 tg_allocate((size_t)control->launch.world_size, sizeof *sync.peers)};
    int64_t shortest = INT64_MAX;
    bool measured = tg_clock_sync_plan(&sync);
    for (int turn = 0; measured && turn < SYNCS; turn++) {
        int64_t began = tg_now();
        measured = tg_clock_sync_measure(&sync, false);
        shortest = TG_MIN(shortest, tg_now() - began);
    }
    free(sync.peers);
    return shortest;
}

int main(int argc, char **argv)
{
    static const struct tg_settings settings = {.timeout = 600 * TG_SECOND};
    is_flat = argc > 1 && strcmp(argv[1], "flat") == 0;
    struct tg_control *control = tg_control_create(&settings, tg_launch_detect(), argv);
    tg_create_locked(tg_control_file(control, TG_FILE_AGENT).text);
    MPI_Init(&argc, &argv);
    struct tg_gather *gather = tg_mpi_resolve() ? tg_gather_start(control, false, true) : NULL;
    if (!gather)
        return TG_FAILED;
    int64_t sync = shortest_sync(control);
    if (control->launch.rank == 0) {
        printf("{\"round_ns\": %lld, \"sync_ns\": %lld}\n", (long long)median_round(gather), (long long)sync);
        tg_states_fail_writer(&control->states); /* which ends the gather everywhere */
    }
    while (tg_gather_poll(gather) != INT64_MAX)
        tg_sleep(10 * TG_MILLISECOND);
    tg_gather_finish(gather);
    tg_remove_folder(control->setup.folder.text);
    return MPI_Finalize();
}
