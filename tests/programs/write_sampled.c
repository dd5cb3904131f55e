/* Writes a trace with chosen rows through the store's own writer, for tests/end_to_end/sampled_jobs.py.
 *
 *     write-sampled RANKS TRACE
 *
 * Each line of standard input is a row: a word, and then its fields, each after a tab. The line `end` stores
 * the rows so far as those of the next rank. Every rank has the process 100, and all read one clock. */
#include <stdio.h>
#include <string.h>

#include "fields.h"
#include "store/writer.h"

enum {
    JOB_ID = 1,
    PROCESS = 100,
};

static uint32_t text(struct tg_batch *batch, const struct fields *row, int field)
{
    return tg_names_add(&batch->strings, row->texts[field]);
}

static uint32_t track(struct tg_batch *batch, int64_t thread)
{
    return tg_batch_add_track(batch,
                              (struct tg_track){PROCESS, thread, TG_NONE, tg_names_add(&batch->strings, "")});
}

/* A `step` has its start, duration and number. A `call` is an all-reduce, and has its site after those. */
static void add_event(struct tg_batch *batch, const struct fields *row, int ranks)
{
    const int64_t *n = row->numbers;
    bool is_call = strcmp(row->word, "call") == 0;
    struct tg_event event = {n[0],
                             n[1],
                             n[2],
                             .track = track(batch, PROCESS),
                             .site = (uint32_t)n[3],
                             .kind = is_call ? TG_MPI_CALL : TG_STEP};
    event.name = tg_names_add(&batch->strings, is_call ? "MPI_Allreduce" : "step");
    if (is_call) {
        if (batch->communicators.count == 0)
            tg_batch_add_communicator(batch, 1, TG_LIBRARY_MPI, &(struct tg_rank_range){0, 1, ranks}, 1);
        TG_APPEND(batch->operations,
                  (struct tg_operation){8, n[2], n[2] + 1, 0, TG_NONE, TG_NONE, TG_ALL_REDUCE, TG_BLOCKING});
        event.operation_count = 1;
    }
    tg_batch_add_event(batch, event);
}

/* The fields are those of core/samples.h, in its order, with a thread's id for a track. */
static void add_sampled(struct tg_batch *batch, const struct fields *row)
{
    const int64_t *n = row->numbers;
    if (strcmp(row->word, "place") == 0)
        TG_APPEND(batch->places,
                  (struct tg_place){n[0], n[1], text(batch, row, 2), text(batch, row, 3), (uint32_t)n[4],
                                    text(batch, row, 5), text(batch, row, 6), (uint8_t)n[7]});
    else if (strcmp(row->word, "frame") == 0)
        TG_APPEND(batch->frames, (struct tg_frame){n[0], (uint32_t)n[1], (uint32_t)n[2]});
    else if (strcmp(row->word, "sample") == 0)
        TG_APPEND(batch->samples,
                  (struct tg_sample){n[0], n[1], n[2], (uint32_t)n[3], track(batch, n[4]), (uint8_t)n[5]});
    else if (strcmp(row->word, "times") == 0)
        TG_APPEND(batch->thread_times,
                  (struct tg_thread_time){n[0], n[1], n[2], n[3], n[4], track(batch, n[5])});
    else
        TG_APPEND(batch->readings, (struct tg_reading){n[0], n[1], n[2], n[3], (int32_t)n[4],
                                                       text(batch, row, 5), text(batch, row, 6)});
}

static bool store(struct tg_writer *writer, struct tg_batch_row row, struct tg_batch *batch)
{
    struct tg_notes notes = {0};
    if (row.number == 0)
        tg_notes_add(&notes, TG_RANKS, &(struct tg_rank_note){row.rank, 1, 1, .host = "node"});
    struct tg_bytes packet = {0};
    tg_packet_encode(&packet, JOB_ID, row, batch, &notes);
    bool stored = tg_writer_append(writer, &packet);
    free(packet.items);
    tg_notes_free(&notes);
    tg_batch_free(batch);
    return stored;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct tg_trace_header header = {.world_size = strtol(argv[1], NULL, 10),
                                     .job = JOB_ID,
                                     .continuous = 1,
                                     .command = "sampled",
                                     .settings = ""};
    struct tg_writer *writer = tg_writer_create(argv[2], &header, true);
    if (!writer)
        return 1;
    struct tg_batch events = {0}, sampled = {0};
    char line[4096];
    bool stored = true;
    for (int rank = 0; stored && fgets(line, sizeof line, stdin);) {
        struct fields row = split(line);
        if (strcmp(row.word, "end") == 0) {
            stored =
                store(writer, (struct tg_batch_row){.rank = rank}, &events) &&
                store(writer, (struct tg_batch_row){.rank = rank, .window = TG_NONE, .number = 1, .final = 1},
                      &sampled);
            rank++;
        } else if (strcmp(row.word, "step") == 0 || strcmp(row.word, "call") == 0) {
            add_event(&events, &row, (int)header.world_size);
        } else {
            add_sampled(&sampled, &row);
        }
    }
    return tg_writer_close(writer) && stored ? 0 : 1;
}
