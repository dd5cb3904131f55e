/* packing TRACE FOLDER: takes the batches of a trace through each stage of storing, and prints the CPU time
 * of each in nanoseconds an event. measure_store.py has the method. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "store/file.h"
#include "store/load.h"
#include "store/writer.h"

enum {
    REPEATS = 7,
    ROUND_BYTES = 1 << 20, /* what a round of the gather carries while the job works */
};

struct sample {
    struct tg_batch batch;
    struct tg_batch_row row;
};

static TG_ARRAY(struct sample) samples;
static struct tg_trace_header header;
static struct tg_path scratch, packets, inbox_path;

static int64_t cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return tg_nanoseconds(now);
}

static void require(bool done)
{
    if (!done)
        exit(TG_FAILED);
}

/* A range reaches the packer when it ends. */
static int by_end(const void *left, const void *right)
{
    return TG_COMPARE(tg_event_end(left), tg_event_end(right));
}

static int64_t pack(void)
{
    int file = open(packets.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct tg_bytes packet = {0};
    uint64_t size = 0;
    int64_t spent = 0;
    for (struct sample *sample = samples.items; sample < samples.items + samples.count; sample++) {
        TG_SORT(sample->batch.events, by_end);
        int64_t began = cpu_time();
        tg_packet_encode(&packet, header.job, sample->row, &sample->batch, &(struct tg_notes){0});
        require(tg_write_at(file, packet.items, packet.count, size));
        spent += cpu_time() - began;
        size += packet.count;
    }
    free(packet.items);
    close(file);
    return spent;
}

/* As on rank 0: a round's bytes go into the inbox, and its whole packets from there into the trace. */
static int64_t store(void)
{
    static char round[ROUND_BYTES];
    int outbox = open(packets.text, O_RDONLY | O_CLOEXEC);
    int inbox = open(inbox_path.text, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    uint64_t size = (uint64_t)lseek(outbox, 0, SEEK_END), stored = 0;
    struct tg_writer *writer = tg_writer_create(scratch.text, &header, true);
    require(writer);
    struct tg_bytes packet = {0};
    int64_t spent = 0;
    for (uint64_t received = 0; received < size;) {
        size_t length = TG_MIN(size - received, sizeof round);
        require(tg_read_at(outbox, round, length, received));
        int64_t began = cpu_time();
        require(tg_write_at(inbox, round, length, received));
        for (received += length; tg_packet_read(inbox, stored, received, &packet) == TG_PACKET_READ;
             stored += packet.count)
            require(tg_writer_append(writer, &packet));
        require(tg_writer_commit(writer));
        tg_discard_before(inbox, stored);
        spent += cpu_time() - began;
    }
    require(stored == size && tg_writer_close(writer));
    free(packet.items);
    close(inbox);
    close(outbox);
    return spent;
}

static void copy_column(const struct tg_table *table, const struct tg_column *column, struct tg_rows rows,
                        char *values)
{
    for (size_t i = 0; i < rows.count; i++)
        memcpy(values + i * column->size, (char *)rows.items + i * table->row_size + column->offset,
               column->size);
    for (size_t i = rows.count; column->type == TG_DELTAS && i > 1; i--)
        ((uint64_t *)values)[i - 1] -= ((uint64_t *)values)[i - 2];
}

/* The columns are ready and the batches lie end to end, with no padding: only HDF5's own work is counted. */
static int64_t filter(void)
{
    struct tg_file file = {0};
    /* Revision 1 has a dataset for each column of every table. */
    struct tg_trace_header by_column = header;
    by_column.revision = 1;
    require(tg_file_create(&file, scratch.text, scratch.text, &by_column));
    int64_t spent = 0;
    for (int index = 0; index < TG_BATCH_TABLE_COUNT; index++) {
        const struct tg_table *table = &tg_batch_tables[index];
        struct tg_layout layout;
        if (!tg_layout_of(&layout, table, 1, 0))
            continue;
        struct tg_dataset *datasets = tg_file_datasets(&file, index, &layout);
        require(datasets);
        for (size_t i = 0; i < layout.field_count; i++) {
            const struct tg_column *column = layout.fields[i].column;
            struct tg_bytes values = {0};
            for (struct sample *sample = samples.items; sample < samples.items + samples.count; sample++) {
                struct tg_rows rows = tg_batch_rows(&sample->batch, index);
                TG_RESERVE(values, values.count + rows.count * column->size);
                copy_column(table, column, rows, values.items + values.count);
                values.count += rows.count * column->size;
            }
            int64_t began = cpu_time();
            require(tg_dataset_write(&datasets[i], 0, values.count / column->size, values.items) &&
                    H5Dflush(datasets[i].handle) >= 0);
            spent += cpu_time() - began;
            free(values.items);
        }
    }
    require(tg_file_close(&file));
    return spent;
}

int main(int argc, char **argv)
{
    struct tg_trace *trace = argc == 3 ? tg_trace_open(argv[1]) : NULL;
    require(trace);
    header = trace->header;
    header.revision = TG_REVISION;
    scratch = tg_path_format("%s/scratch.h5", argv[2]);
    inbox_path = tg_path_format("%s/inbox", argv[2]);
    packets = tg_path_format("%s/packets", argv[2]);
    for (const struct tg_trace_rank *rank = trace->ranks; rank < trace->ranks + trace->world_size; rank++) {
        for (const struct tg_batch_row *row = rank->batches; row < rank->batches + rank->batch_count; row++) {
            TG_APPEND(samples, (struct sample){.row = {row->rank, row->window, row - rank->batches}});
            require(tg_trace_load(trace, row, NULL, &TG_LAST(samples).batch));
        }
    }
    int64_t (*const stages[])(void) = {pack, store, filter};
    int64_t least[] = {INT64_MAX, INT64_MAX, INT64_MAX};
    for (size_t run = 0; run < REPEATS * TG_COUNT(stages); run++) {
        size_t stage = run % TG_COUNT(stages);
        int64_t spent = stages[stage]();
        least[stage] = TG_MIN(least[stage], spent);
        unlink(scratch.text);
    }
    double events = (double)trace->events;
    printf("{\"pack\": %.2f, \"store\": %.2f, \"filter\": %.2f}\n", (double)least[0] / events,
           (double)least[1] / events, (double)least[2] / events);
    return TG_OK;
}
