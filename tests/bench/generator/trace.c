#include "trace.h"

#include <math.h>
#include <stdio.h>

#include "mpi_calls.h"
#include "store/writer.h"

#define MAX_CLOCK_OFFSET (50 * MS)

enum {
    STEPS_IN_A_BATCH = 4,
    JOB_ID = 1,
};

struct output {
    const struct job *job;
    const int *numbers;
    int ranks[MAX_RANKS]; /* the inverse of `numbers` */
    struct timeline timelines[MAX_RANKS];
    size_t events_written[MAX_RANKS];
    struct tg_writer *writer;
};

/* Returns how far the rank's clock is ahead of true time. */
static int64_t clock_offset(const struct job *job, int rank)
{
    return llround(MAX_CLOCK_OFFSET * (2 * draw(job->seed + 2, (uint64_t)rank) - 1));
}

/* Each rank errs by up to half the bound, so the bound is honest whichever rank is the reference. */
static int64_t measured_offset(const struct job *job, int rank)
{
    return clock_offset(job, rank) +
           llround((double)job->clock_bound * (draw(job->seed + 3, (uint64_t)rank) - 0.5));
}

static int64_t offset_from_rank_0(const struct output *output, int rank)
{
    return measured_offset(output->job, rank) - measured_offset(output->job, output->ranks[0]);
}

static uint32_t add_communicator(const struct output *output, struct tg_batch *batch, int rank,
                                 uint32_t communicator)
{
    uint64_t id = communicator + 1;
    int64_t known = tg_batch_find_communicator(batch, id);
    if (known != TG_NONE)
        return (uint32_t)known;
    bool is_nccl = communicator == NCCL_WORLD;
    int members[MAX_RANKS], count = 0;
    /* A rank knows only its own place in an NCCL communicator. */
    for (int number = 0; number < output->job->ranks; number++)
        if (is_member(output->job, communicator, output->ranks[number]))
            members[count++] = is_nccl && output->ranks[number] != rank ? TG_NONE : number;
    struct tg_rank_range runs[MAX_RANKS];
    uint32_t rank_range_count = tg_members_to_rank_ranges(members, count, runs);
    return tg_batch_add_communicator(batch, id, is_nccl ? TG_LIBRARY_NCCL : TG_LIBRARY_MPI, runs,
                                     rank_range_count);
}

static uint32_t add_track(struct tg_batch *batch, int rank, enum track track)
{
    static const int ids[] = {[HOST_THREAD] = 1, [COMPUTE_STREAM] = 7, [NCCL_STREAM] = 20};
    int device = track == HOST_THREAD ? TG_NONE : rank % RANKS_ON_A_HOST;
    return tg_batch_add_track(batch,
                              (struct tg_track){1, ids[track], device, tg_names_add(&batch->strings, "")});
}

static void add_grid(struct tg_batch *batch, int blocks)
{
    char grid[32];
    snprintf(grid, sizeof grid, "[%d,1,1]", blocks);
    uint32_t key = tg_names_add(&batch->strings, "grid");
    TG_APPEND(batch->args, (struct tg_arg){tg_names_add(&batch->strings, grid), key, TG_ARG_JSON});
}

static void add_event(const struct output *output, struct tg_batch *batch, int rank,
                      const struct event *event)
{
    for (size_t i = 0; i < event->operation_count; i++) {
        struct tg_operation operation = output->timelines[rank].operations.items[event->first_operation + i];
        operation.communicator = add_communicator(output, batch, rank, operation.communicator);
        if (operation.peer != TG_NONE)
            operation.peer = output->numbers[operation.peer];
        TG_APPEND(batch->operations, operation);
    }
    struct tg_event stored = {.start = event->start + clock_offset(output->job, rank),
                              .duration = event->end - event->start,
                              .step = output->job->marks_steps ? event->step : TG_NONE,
                              .correlation = event->correlation,
                              .name = tg_names_add(&batch->strings, event->name),
                              .operation_count = (uint32_t)event->operation_count,
                              .kind = event->kind,
                              .flags = (uint8_t)event->flags};
    stored.track = add_track(batch, rank, event->track);
    if (event->kind == TG_KERNEL) {
        add_grid(batch, event->blocks);
        stored.arg_count = 1;
    }
    tg_batch_add_event(batch, stored);
}

static void describe_rank(const struct output *output, struct tg_notes *notes, int rank)
{
    int number = output->numbers[rank];
    int64_t started = JOB_START + clock_offset(output->job, rank);
    struct tg_rank_note note = {number, 1, (uint64_t)rank + 1, started};
    snprintf(note.host, sizeof note.host, "node%03d", host_of(rank));
    tg_notes_add(notes, TG_RANKS, &note);
    if (number > 0)
        tg_notes_add(notes, TG_CLOCKS,
                     &(struct tg_clock_note){number, 0, started, offset_from_rank_0(output, rank),
                                             output->job->clock_bound});
    if (output->job->program == GPU_TRAINING)
        tg_notes_add(notes, TG_DEVICES,
                     &(struct tg_device_note){number, rank % RANKS_ON_A_HOST, "Simulated GPU"});
}

static bool write_batch(struct output *output, int rank, int first_step)
{
    const struct timeline *timeline = &output->timelines[rank];
    struct tg_notes notes = {0};
    if (first_step == 0)
        describe_rank(output, &notes, rank);
    struct tg_batch batch = {0};
    size_t next = output->events_written[rank];
    while (next < timeline->events.count && timeline->events.items[next].step < first_step + STEPS_IN_A_BATCH)
        add_event(output, &batch, rank, &timeline->events.items[next++]);
    output->events_written[rank] = next;
    struct tg_batch_row row = {.rank = output->numbers[rank],
                               .number = first_step / STEPS_IN_A_BATCH,
                               .final = next == timeline->events.count ? 1 : 0,
                               .shift = offset_from_rank_0(output, rank)};
    struct tg_bytes packet = {0};
    tg_packet_encode(&packet, JOB_ID, row, &batch, &notes);
    bool written = tg_writer_append(output->writer, &packet);
    free(packet.items);
    tg_batch_free(&batch);
    tg_notes_free(&notes);
    return written;
}

bool write_trace(const struct job *job, const int *numbers, const char *path)
{
    struct tg_trace_header header = {.world_size = job->ranks,
                                     .job = JOB_ID,
                                     .continuous = 1,
                                     .command = "generated",
                                     .settings = job->marks_steps ? "step-range=step\n" : "",
                                     .step_range = job->marks_steps ? "step" : ""};
    struct output output = {job, numbers, .writer = tg_writer_create(path, &header, true)};
    if (!output.writer)
        return false;
    for (int rank = 0; rank < job->ranks; rank++)
        output.ranks[numbers[rank]] = rank;
    simulate(job, output.timelines);
    bool written = true;
    for (int step = 0; step < job->steps; step += STEPS_IN_A_BATCH)
        for (int number = 0; written && number < job->ranks; number++)
            written = write_batch(&output, output.ranks[number], step);
    for (int rank = 0; rank < job->ranks; rank++)
        timeline_free(&output.timelines[rank]);
    return tg_writer_close(output.writer) && written;
}
