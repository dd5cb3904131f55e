/* Writes a monitored trace through the store's own writer, for tests/end_to_end/summed_jobs.py.
 *
 *     write-summaries RANKS TRACE
 *
 * Each line of standard input is a word, and then its fields, each after a tab:
 *
 *     row KIND STEP START VALUE SUBJECT NAME    a row of `summaries`
 *     members ID LIBRARY FIRST STRIDE COUNT     a communicator
 *     call START DURATION STEP                  an all-reduce on the first communicator
 *     step START DURATION STEP
 *     store RANK TIMES STEPS TIME               stores the rows so far as a batch of that rank. It does so
 *                                               TIMES times, each so many steps and nanoseconds later
 *     alert JSON
 *
 * Each rank has a clock of its own, which was never measured, unless the trace has events. */
#include <stdio.h>
#include <string.h>

#include "fields.h"
#include "store/writer.h"

enum {
    JOB_ID = 1,
};

struct job {
    struct tg_writer *writer;
    struct tg_batch batch;
    int64_t *packets; /* by rank */
    int32_t alerts;
    bool has_events;
};

static bool append(struct job *job, int rank, bool is_final)
{
    struct tg_batch_row row = {rank, job->batch.events.count > 0 ? 0 : TG_NONE, job->packets[rank]++,
                               is_final};
    struct tg_notes notes = {0};
    if (row.number == 0)
        tg_notes_add(
            &notes, TG_RANKS,
            &(struct tg_rank_note){rank, 1, job->has_events ? 1 : (uint64_t)rank + 1, .host = "node"});
    struct tg_bytes packet = {0};
    tg_packet_encode(&packet, JOB_ID, row, &job->batch, &notes);
    bool stored = tg_writer_append(job->writer, &packet);
    free(packet.items);
    tg_notes_free(&notes);
    return stored;
}

static bool store(struct job *job, const int64_t *n)
{
    bool stored = true;
    for (int64_t time = 0; stored && time < n[1]; time++) {
        stored = append(job, (int)n[0], false);
        for (size_t i = 0; i < job->batch.summaries.count; i++) {
            job->batch.summaries.items[i].step += n[2];
            job->batch.summaries.items[i].start += n[3];
        }
    }
    tg_batch_free(&job->batch);
    return stored;
}

static void add_event(struct job *job, bool is_call, const int64_t *n)
{
    struct tg_batch *batch = &job->batch;
    uint32_t track =
        tg_batch_add_track(batch, (struct tg_track){1, 1, TG_NONE, tg_names_add(&batch->strings, "")});
    struct tg_event event = {n[0], n[1], n[2], .track = track, .kind = is_call ? TG_MPI_CALL : TG_STEP};
    event.name = tg_names_add(&batch->strings, is_call ? "MPI_Allreduce" : "step");
    if (is_call) {
        TG_APPEND(batch->operations,
                  (struct tg_operation){8, n[2], n[2] + 1, 0, TG_NONE, TG_NONE, TG_ALL_REDUCE, TG_BLOCKING});
        event.operation_count = 1;
    }
    tg_batch_add_event(batch, event);
    job->has_events = true;
}

static bool obey(struct job *job, struct fields line)
{
    const int64_t *n = line.numbers;
    if (strcmp(line.word, "store") == 0)
        return store(job, n);
    if (strcmp(line.word, "alert") == 0)
        return tg_writer_add_alert(job->writer, job->alerts++, line.texts[0]);
    if (strcmp(line.word, "row") == 0)
        TG_APPEND(job->batch.summaries,
                  (struct tg_summary_row){n[1], n[2], n[3], tg_names_add(&job->batch.strings, line.texts[5]),
                                          (int32_t)n[4], (uint8_t)n[0]});
    else if (strcmp(line.word, "members") == 0)
        tg_batch_add_communicator(&job->batch, (uint64_t)n[0], (enum tg_library)n[1],
                                  &(struct tg_rank_range){(int32_t)n[2], (int32_t)n[3], (int32_t)n[4]}, 1);
    else
        add_event(job, strcmp(line.word, "call") == 0, n);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct tg_trace_header header = {
        .world_size = strtol(argv[1], NULL, 10), .job = JOB_ID, .command = "summed", .settings = ""};
    struct job job = {tg_writer_create(argv[2], &header, true)};
    if (!job.writer)
        return 1;
    job.packets = tg_allocate((size_t)header.world_size, sizeof *job.packets);
    char text[4096];
    bool stored = true;
    while (stored && fgets(text, sizeof text, stdin))
        stored = obey(&job, split(text));
    for (int rank = 0; stored && rank < header.world_size; rank++)
        stored = append(&job, rank, true);
    free(job.packets);
    return tg_writer_close(job.writer) && stored ? 0 : 1;
}
