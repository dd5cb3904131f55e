/* What `hang` makes of saved stacks: which ranks wait in gloo, and how stacks are grouped and shortened. */
#include <errno.h>
#include <string.h>

#include "analysis/hang/diagnose.h"
#include "analysis/hang/state_file.h"
#include "core/clock.h"
#include "report/hang/output.h"
#include "runtime/control/states.h"
#include "support.h"

#define MINUTE (60 * TG_SECOND)
#define BARRIER \
    "train@train.py wrapper@torch/distributed/c10d_logger.py " C10D("barrier") " -c10d::Work::wait"
#define C10D(function) function "@torch/distributed/distributed_c10d.py"
#define READING "train@train.py read_shard@train.py -read"

/* Words are frames: "f@file" is Python, and "-f" is a library's, "=f" MPI's, and "f" the program's own. */
static struct tg_thread_stack *add_stack(struct tg_rank_state *state, const char *words)
{
    struct tg_names *strings = &state->frames.strings;
    uint32_t none = tg_names_add(strings, "");
    struct tg_thread_stack stack = {
        1, 1, 1, none, (uint32_t)state->frames.places.count, .is_in_main_process = true};
    char *copy = tg_format("%s", words), *rest;
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest), stack.depth++) {
        struct tg_place place = {.file = none, .module = none, .build_id = none};
        char *file = strchr(word, '@');
        if (file) {
            *file++ = '\0';
            place.file = tg_names_add(strings, file);
        }
        place.owner = *word == '=' ? TG_MPI_CODE : *word == '-' ? TG_LIBRARY_CODE : TG_OWN_CODE;
        place.function = tg_names_add(strings, place.owner == TG_OWN_CODE ? word : word + 1);
        TG_APPEND(state->frames.places, place);
    }
    free(copy);
    TG_APPEND(state->stacks, stack);
    return &TG_LAST(state->stacks);
}

/* Every rank has answered, and has slept for a minute. */
static struct tg_snapshot job_of(int ranks, const char *stack)
{
    struct tg_snapshot job = {.world_size = ranks, .answer_count = ranks};
    job.states = tg_allocate((size_t)ranks, sizeof *job.states);
    job.answered = memset(tg_allocate((size_t)ranks, sizeof(bool)), true, (size_t)ranks);
    for (int rank = 0; rank < ranks; rank++) {
        job.states[rank] = tg_allocate(1, sizeof **job.states);
        job.states[rank]->head =
            (struct tg_state_head){.rank = rank, .saved_at = 9 * MINUTE, .step = TG_NONE};
        job.states[rank]->stacks_head = (struct tg_stacks_head){MINUTE, .status = TG_STACKS_TAKEN};
        add_stack(job.states[rank], stack);
    }
    return job;
}

static struct tg_thread_stack *set_stack(struct tg_snapshot *job, int rank, const char *stack)
{
    job->states[rank]->stacks.count = 0;
    return add_stack(job->states[rank], stack);
}

static struct tg_snapshot job_without_rank_1(void)
{
    struct tg_snapshot job = job_of(3, BARRIER);
    set_stack(&job, 1, READING);
    return job;
}

static void end_job(struct tg_snapshot *job)
{
    job->answer_count = 0;
    memset(job->answered, 0, (size_t)job->world_size);
}

/* Closes the job, and returns the text of its diagnosis. */
static const char *text_of(struct tg_snapshot *job)
{
    struct tg_diagnosis diagnosis;
    static char text[1 << 14];
    FILE *out = fmemopen(text, sizeof text, "w");
    tg_diagnose_hang(&diagnosis, job);
    tg_print_hang(out, &diagnosis);
    fclose(out);
    tg_diagnosis_free(&diagnosis);
    tg_snapshot_close(job);
    return text;
}

static void expect_stacks(struct tg_snapshot *job, const char *expected)
{
    const char *text = text_of(job);
    assert_string_equal(strstr(text, "Stacks, outermost first:\n") + strlen("Stacks, outermost first:\n"),
                        expected);
}

/* Closes the job. The call is that of the first operation, and the lists are of ranks. */
static void expect(struct tg_snapshot *job, const char *call, const char *culprits, const char *undecided)
{
    struct tg_diagnosis found;
    char list[64];
    tg_diagnose_hang(&found, job);
    assert_string_equal(found.blockages.count > 0 ? found.blockages.items->inferred_call : "", call);
    assert_string_equal(tg_list_format(list, sizeof list, found.culprits.items, found.culprits.count),
                        culprits);
    assert_string_equal(tg_list_format(list, sizeof list, found.undecided.items, found.undecided.count),
                        undecided);
    tg_diagnosis_free(&found);
    tg_snapshot_close(job);
}

static void only_a_wait_at_the_end_of_a_stack_counts(void **state)
{
    (void)state;
    static const struct {
        const char *main, *other, *call;
    } rows[] = {
        {BARRIER, "", "barrier"},
        {"f@a.py " C10D("all_gather_object") " " C10D("all_gather"), "", "all_gather_object"},
        {"f@a.py -c10d::Reducer::finalize_backward -pthread_cond_wait", "", "all_reduce"},
        {"main -c10d::Work::wait", "", "wait"},
        {"main -c10d::Work::wait", "-c10d::ProcessGroupGloo::runLoop -gloo::broadcast", "broadcast"},
        {"f@a.py -read", "-c10d::ProcessGroupGloo::runLoop -pthread_cond_wait", ""},
        {"f@a.py -c10d::Reducer::finalize_backward hook@a.py -sleep", "", ""},
        {"f@a.py " C10D("all_gather_object") " __reduce__@a.py", "", ""},
    };
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        struct tg_snapshot job = job_of(2, READING);
        set_stack(&job, 0, rows[i].main);
        add_stack(job.states[0], rows[i].other);
        expect(&job, rows[i].call, *rows[i].call ? "1" : "", "");
    }
}

static void a_job_that_runs_is_held_to_its_pace(void **state)
{
    (void)state;
    struct tg_snapshot job = job_without_rank_1();
    job.states[2]->stacks_head.asleep_for = TG_SECOND;
    expect(&job, "", "", "");

    job = job_without_rank_1();
    job.states[0]->stacks_head.usual_sleep = MINUTE / 3 * 2;
    expect(&job, "", "", "");

    job = job_without_rank_1();
    job.states[0]->stacks_head.usual_sleep = MINUTE / 3;
    expect(&job, "barrier", "1", "");

    job = job_without_rank_1();
    job.states[0]->stacks_head.usual_sleep = MINUTE;
    end_job(&job);
    expect(&job, "barrier", "1", "");
}

static void a_rank_is_accused_only_on_evidence(void **state)
{
    (void)state;
    struct tg_snapshot job = job_of(3, BARRIER);
    expect(&job, "barrier", "", "");

    job = job_of(3, BARRIER);
    set_stack(&job, 1, "")->error = EPERM;
    expect(&job, "barrier", "", "1");

    job = job_of(3, BARRIER);
    set_stack(&job, 1, "-pthread_cond_wait");
    expect(&job, "barrier", "", "1");

    job = job_of(3, BARRIER);
    set_stack(&job, 1, "")->is_running = true;
    expect(&job, "barrier", "1", "");

    job = job_without_rank_1();
    add_stack(job.states[1], BARRIER)->is_in_main_process = false;
    expect(&job, "barrier", "", "1");

    job = job_without_rank_1();
    end_job(&job);
    job.states[1]->head.saved_at -= 2 * MINUTE;
    expect(&job, "barrier", "", "1");
}

static void a_rank_with_no_state_is_accused_only_if_all_others_wait(void **state)
{
    (void)state;
    for (int is_alone = 0; is_alone < 2; is_alone++) {
        struct tg_snapshot job = is_alone ? job_of(3, BARRIER) : job_without_rank_1();
        tg_state_free(job.states[2]);
        free(job.states[2]);
        job.states[2] = NULL;
        expect(&job, "barrier", is_alone ? "2" : "1", is_alone ? "" : "2");
    }
}

static void thousands_of_ranks_that_spin_in_mpi_share_one_stack(void **state)
{
    (void)state;
    struct tg_snapshot job = job_of(4096, "-_start main solve =binding =MPI_Wait =progress -sched_yield");
    for (int rank = 0; rank < job.world_size; rank += 2)
        set_stack(&job, rank, "-_start main solve =binding =MPI_Wait =poll_queue");
    set_stack(&job, 77, "-_start main sa\x1bve -write");
    set_stack(&job, 5, "")->error = EPERM;
    set_stack(&job, 6, "")->error = EPERM;
    expect_stacks(&job,
                  "  ranks 0-4,7-76,78-4095:\n    main\n    solve\n    binding\n    MPI_Wait\n"
                  "  rank 77:\n    main\n    sa\\x1bve\n    write\n"
                  "\nNo stack for ranks 5-6: the agent has no right to read the process, as ptrace would "
                  "need; see 'tracegather doctor'.\n");
}

static void long_stacks_keep_their_ends(void **state)
{
    (void)state;
    struct tg_snapshot job = job_of(1, "main -a -b -c -d -e -f -g -h -i hook");
    expect_stacks(
        &job, "  rank 0:\n    main\n    a\n    b\n    ... 3 frames\n    f\n    g\n    h\n    i\n    hook\n");

    struct tg_bytes words = {0}, lines = {0};
    tg_bytes_append(&lines, "  rank 0:\n", strlen("  rank 0:\n"));
    for (int i = 0; i < 300; i++) {
        char word[16], line[32];
        tg_bytes_append(&words, word, (size_t)sprintf(word, "f%d ", i));
        if (i <= 8 || i >= 280)
            tg_bytes_append(&lines, line,
                            (size_t)sprintf(line, "    %.*s\n", i == 8 ? 20 : (int)strlen(word) - 1,
                                            i == 8 ? "... 272 frames" : word));
    }
    tg_bytes_append(&words, "", 1);
    tg_bytes_append(&lines, "", 1);
    job = job_of(1, words.items);
    expect_stacks(&job, lines.items);
    free(words.items);
    free(lines.items);
}

static void a_stack_that_points_outside_its_state_is_refused(void **state)
{
    (void)state;
    for (int damage = 0; damage < 3; damage++) {
        struct tg_snapshot job = job_of(1, READING);
        struct tg_rank_state *saved = job.states[0], read;
        if (damage == 1)
            saved->stacks.items->depth++;
        if (damage == 2)
            saved->frames.places.items->build_id = (uint32_t)saved->frames.strings.offsets.count;
        struct tg_bytes bytes = {0};
        tg_state_encode(saved, &bytes);
        assert_int_equal(tg_state_decode(&bytes, 1, &read), damage == 0);
        assert_int_equal(read.frames.places.count, damage == 0 ? 3 : 0);
        tg_state_free(&read);
        free(bytes.items);
        tg_snapshot_close(&job);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_wait_at_the_end_of_a_stack_counts),
        cmocka_unit_test(a_job_that_runs_is_held_to_its_pace),
        cmocka_unit_test(a_rank_is_accused_only_on_evidence),
        cmocka_unit_test(a_rank_with_no_state_is_accused_only_if_all_others_wait),
        cmocka_unit_test(thousands_of_ranks_that_spin_in_mpi_share_one_stack),
        cmocka_unit_test(long_stacks_keep_their_ends),
        cmocka_unit_test(a_stack_that_points_outside_its_state_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
