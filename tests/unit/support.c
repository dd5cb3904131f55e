#include "support.h"

int64_t random_between(int64_t lowest, int64_t highest)
{
    static uint64_t draws;
    return lowest + (int64_t)(tg_hash_mix(2026, ++draws) % (uint64_t)(highest - lowest + 1));
}

static char folder[] = "/tmp/tracegather-unit-XXXXXX";

static void remove_folder(void)
{
    tg_remove_folder(folder);
}

struct tg_path temporary_path(void)
{
    static int count;
    if (count == 0) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    return tg_path_format("%s/%d", folder, count++);
}

static void add(struct test_job *job, int rank, struct tg_event event, const char *name)
{
    struct tg_batch *batch = &job->batches[rank];
    event.step = job->step;
    event.name = tg_names_add(&batch->strings, name);
    event.track = tg_batch_add_track(
        batch, (struct tg_track){100 + rank, 1, TG_NONE, tg_names_add(&batch->strings, "main")});
    tg_batch_add_event(batch, event);
}

void add_slice(struct test_job *job, int rank, enum tg_event_kind kind, const char *name, int64_t start,
               int64_t end)
{
    add(job, rank, (struct tg_event){.start = start, .duration = end - start, .kind = kind}, name);
}

void add_call(struct test_job *job, int rank, int64_t start, int64_t end, struct tg_operation operation)
{
    struct tg_batch *batch = &job->batches[rank];
    uint64_t id = operation.communicator;
    if (tg_batch_find_communicator(batch, id) == TG_NONE) {
        int members[MAX_TEST_RANKS], count = 0;
        struct tg_rank_range ranges[MAX_TEST_RANKS];
        for (int member = 0; member < job->size; member++)
            if (id >> member & 1)
                members[count++] = member;
        tg_batch_add_communicator(batch, id, TG_LIBRARY_MPI, ranges,
                                  tg_members_to_rank_ranges(members, count, ranges));
    }
    operation.communicator = (uint32_t)tg_batch_find_communicator(batch, id);
    operation.phase = operation.phase ? operation.phase : TG_BLOCKING;
    operation.request = operation.request ? operation.request : start + 1;
    TG_APPEND(batch->operations, operation);
    add(job, rank,
        (struct tg_event){.start = start, .duration = end - start, .kind = TG_MPI_CALL, .operation_count = 1},
        "MPI_Call");
}

void add_to_last_call(struct test_job *job, int rank, struct tg_operation operation)
{
    struct tg_batch *batch = &job->batches[rank];
    operation.communicator = TG_LAST(batch->operations).communicator;
    TG_APPEND(batch->operations, operation);
    TG_LAST(batch->events).operation_count++;
}

void add_empty_poll(struct test_job *job, int rank, int64_t start, int64_t end)
{
    add(job, rank,
        (struct tg_event){
            .start = start, .duration = end - start, .kind = TG_MPI_CALL, .flags = TG_EVENT_EMPTY_POLL},
        "MPI_Test");
}

struct tg_trace *finish_job(struct test_job *job)
{
    struct tg_path path = temporary_path();
    struct tg_trace_header header = {.world_size = job->size, .job = 1, .command = "test", .settings = ""};
    struct tg_writer *writer = tg_writer_create(path.text, &header, true);
    assert_non_null(writer);
    struct tg_bytes packet = {0};
    for (int rank = 0; rank < job->size; rank++) {
        struct tg_notes notes = {0};
        struct tg_rank_note note = {.rank = rank, .recorded = 1};
        tg_copy_text(note.host, sizeof note.host, job->host ? job->host : "");
        tg_notes_add(&notes, TG_RANKS, &note);
        if (rank > 0 && job->clock_error)
            tg_notes_add(&notes, TG_CLOCKS, &(struct tg_clock_note){.rank = rank, .error = job->clock_error});
        tg_packet_encode(&packet, 1, (struct tg_batch_row){.rank = rank, .final = 1}, &job->batches[rank],
                         &notes);
        assert_true(tg_writer_append(writer, &packet));
        tg_batch_free(&job->batches[rank]);
        tg_notes_free(&notes);
    }
    free(packet.items);
    assert_true(tg_writer_close(writer));
    struct tg_trace *trace = tg_trace_open(path.text);
    assert_non_null(trace);
    return trace;
}
