#include "import/writing.h"

#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/text.h"
#include "import/builder.h"
#include "store/writer.h"
#include "work/progress.h"
#include "work/unfinished.h"

/* This ties one operation row to the held event that posts or completes it. */
struct row {
    int64_t event;
    size_t operation;
    uint8_t phase;
};

struct output {
    struct tg_job *job;
    struct tg_writer *writer;
    uint64_t id;
    int64_t reference; /* All clocks are stored against this rank, the lowest that has events. */
    struct tg_bytes packet;
    struct tg_notes notes;
    struct tg_batch batch;
    TG_ARRAY(struct row) rows;
    TG_ARRAY(struct tg_offset_estimate) samples;
    struct tg_map devices;
    int64_t packets, requests; /* These count what has been written of this rank. */
};

static bool append(struct output *output, const struct tg_rank_trace *rank_trace, int32_t window, bool final)
{
    tg_packet_address(
        &output->packet, output->id,
        (struct tg_batch_row){(int32_t)rank_trace->rank, window, output->packets++, final, rank_trace->base});
    return tg_writer_append(output->writer, &output->packet);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->event != b->event ? TG_COMPARE(a->event, b->event) : TG_COMPARE(a->operation, b->operation);
}

static void list_rows(struct output *output, const struct tg_rank_trace *rank_trace)
{
    output->rows.count = 0;
    for (size_t i = 0; i < rank_trace->operations.count; i++) {
        int64_t posts = rank_trace->operations.items[i].posting_event,
                completes = rank_trace->operations.items[i].completing_event;
        if (posts != TG_NONE)
            TG_APPEND(output->rows, (struct row){posts, i, posts == completes ? TG_BLOCKING : TG_POSTS});
        if (completes != TG_NONE && completes != posts)
            TG_APPEND(output->rows, (struct row){completes, i, TG_COMPLETES});
    }
    TG_SORT(output->rows, compare_rows);
}

static void add_operation(struct output *output, const struct tg_rank_trace *rank_trace,
                          const struct row *row)
{
    struct tg_batch *batch = &output->batch;
    const struct tg_file_operation *operation = &rank_trace->operations.items[row->operation];
    const struct tg_group *group = &output->job->groups.items[operation->group];
    int64_t communicator = tg_batch_find_communicator(batch, group->id);
    if (communicator == TG_NONE)
        communicator = tg_batch_add_communicator(batch, group->id, group->library, group->rank_ranges.items,
                                                 (uint32_t)group->rank_ranges.count);
    TG_APPEND(batch->operations,
              (struct tg_operation){operation->bytes, operation->sequence,
                                    output->requests + (int64_t)row->operation + 1, (uint32_t)communicator,
                                    operation->peer, operation->tag, operation->kind, row->phase});
}

static bool write_held(struct output *output, const struct tg_rank_trace *rank_trace)
{
    struct tg_batch *batch = &output->batch;
    int64_t number = 0;
    list_rows(output, rank_trace);
    for (size_t i = 0, row = 0; i < rank_trace->held.count; i++) {
        tg_progress_add((int64_t)rank_trace->held.items[i].size);
        tg_map_clear(&batch->communicator_index);
        if (!tg_load_held(&output->job->scratch, rank_trace->held.items[i], batch))
            return false;
        for (size_t k = 0; k < batch->events.count; k++, number++) {
            struct tg_event *event = &batch->events.items[k];
            event->first_operation = (uint32_t)batch->operations.count;
            for (; row < output->rows.count && output->rows.items[row].event == number;
                 row++, event->operation_count++)
                add_operation(output, rank_trace, &output->rows.items[row]);
        }
        tg_packet_encode(&output->packet, 0, (struct tg_batch_row){0}, batch, &(struct tg_notes){0});
        if (!append(output, rank_trace, rank_trace->window, false))
            return false;
    }
    output->requests += (int64_t)rank_trace->operations.count;
    return true;
}

static bool write_events(struct output *output, const struct tg_rank_trace *rank_trace)
{
    for (size_t i = 0; i < rank_trace->packets.count; i++) {
        output->packet.count = rank_trace->packets.items[i].size;
        tg_progress_add((int64_t)output->packet.count);
        TG_RESERVE(output->packet, output->packet.count);
        if (!tg_scratch_read(&output->job->scratch, rank_trace->packets.items[i], output->packet.items) ||
            !append(output, rank_trace, rank_trace->window, false))
            return false;
    }
    return write_held(output, rank_trace);
}

static void note_drop(struct output *output, const struct tg_rank_trace *rank_trace, int64_t count,
                      const char *reason)
{
    struct tg_drop_note note = {(int32_t)rank_trace->rank, rank_trace->window, count};
    tg_copy_text(note.reason, sizeof note.reason, reason);
    tg_notes_add(&output->notes, TG_DROPS, &note);
}

static void note_window(struct output *output, const struct tg_rank_trace *rank_trace)
{
    int32_t rank = (int32_t)rank_trace->rank;
    if (rank_trace->events > 0)
        tg_notes_add(&output->notes, TG_WINDOWS,
                     &(struct tg_window_note){rank, rank_trace->window, rank_trace->base + rank_trace->begin,
                                              rank_trace->base + rank_trace->end, rank_trace->first_step,
                                              rank_trace->last_step});
    for (int loss = 0; loss < TG_LOSS_COUNT; loss++)
        if (rank_trace->lost[loss] > 0)
            note_drop(output, rank_trace, rank_trace->lost[loss], tg_loss_reason(loss));
    if (rank_trace->is_truncated)
        tg_notes_add(&output->notes, TG_DROPS,
                     &(struct tg_drop_note){rank, rank_trace->window, 0, "an input was cut short",
                                            TG_DROPPED_END_OF_INPUT});
    for (size_t i = 0; i < rank_trace->devices.count; i++) {
        rank_trace->devices.items[i].rank = rank;
        if ((*tg_map_add(&output->devices, (uint64_t)rank_trace->devices.items[i].device))++ == 0)
            tg_notes_add(&output->notes, TG_DEVICES, &rank_trace->devices.items[i]);
    }
}

/* A window that lacks the reference rank has offsets from its own lowest rank, and so has no bound. */
static void collect_clock_samples(struct output *output, const struct tg_rank_trace *rank_trace)
{
    const struct tg_rank_trace *lowest = rank_trace;
    while (lowest > output->job->rank_traces.items && lowest[-1].window == rank_trace->window)
        lowest--;
    for (size_t i = 0; rank_trace->events > 0 && i < rank_trace->clock.count; i++) {
        struct tg_offset_estimate sample = rank_trace->clock.items[i];
        sample.error = lowest->rank == output->reference ? sample.error : TG_NONE;
        if (output->samples.count == 0 || sample.time > TG_LAST(output->samples).time)
            TG_APPEND(output->samples, sample);
    }
}

static void note_clock(struct output *output, int32_t rank)
{
    struct tg_offset_estimate *samples = output->samples.items;
    size_t count = rank == output->reference ? 0 : output->samples.count;
    bool is_one_clock = true;
    /* Where a window says nothing about the offset, that of the nearest window that does is the best guess.
     */
    for (size_t i = 1; i < count; i++)
        if (samples[i].error == TG_NONE && samples[i].offset == 0)
            samples[i].offset = samples[i - 1].offset;
    for (size_t i = count; i > 1; i--)
        if (samples[i - 2].error == TG_NONE && samples[i - 2].offset == 0)
            samples[i - 2].offset = samples[i - 1].offset;
    /* An error of 0 tells the reader that two ranks share a clock for all time, so it needs all windows. */
    for (size_t i = 0; i < count; i++)
        is_one_clock &= samples[i].error == 0;
    for (size_t i = 0; i < count; i++)
        tg_notes_add(&output->notes, TG_CLOCKS,
                     &(struct tg_clock_note){rank, (int32_t)output->reference, samples[i].time,
                                             samples[i].offset,
                                             samples[i].error == 0 && !is_one_clock ? 1 : samples[i].error});
}

static bool write_rank(struct output *output, const struct tg_rank_trace *const *rank_traces, size_t count)
{
    const struct tg_rank_trace *first = rank_traces[0];
    struct tg_rank_note note = {(int32_t)first->rank, 0, (uint64_t)first->rank, first->base + first->begin};
    memcpy(note.host, first->host, sizeof note.host);
    output->packets = output->requests = 0;
    output->samples.count = 0;
    tg_map_clear(&output->devices);
    tg_notes_clear(&output->notes);
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) {
        if (!write_events(output, rank_traces[i]))
            return false;
        note_window(output, rank_traces[i]);
        collect_clock_samples(output, rank_traces[i]);
        is_whole &= !rank_traces[i]->is_truncated;
        note.recorded |= rank_traces[i]->events > 0;
    }
    tg_notes_add(&output->notes, TG_RANKS, &note);
    note_clock(output, note.rank);
    tg_packet_encode(&output->packet, 0, (struct tg_batch_row){0}, &(struct tg_batch){0}, &output->notes);
    return append(output, first, TG_NONE, is_whole);
}

static int by_rank_and_window(const void *left, const void *right)
{
    const struct tg_rank_trace *a = *(const struct tg_rank_trace *const *)left,
                               *b = *(const struct tg_rank_trace *const *)right;
    return a->rank != b->rank ? TG_COMPARE(a->rank, b->rank) : TG_COMPARE(a->window, b->window);
}

bool tg_import_write(struct tg_job *job, const char *path, const char *command)
{
    size_t count = job->rank_traces.count;
    const struct tg_rank_trace **order = tg_allocate(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = &job->rank_traces.items[i];
    tg_sort(order, count, sizeof *order, by_rank_and_window);
    struct output output = {job, .id = tg_hash_mix((uint64_t)tg_now(), (uint64_t)getpid())};
    for (size_t i = count; i > 0; i--)
        output.reference = order[i - 1]->events > 0 ? order[i - 1]->rank : output.reference;
    const char *settings = "imported=yes\n";
    for (size_t i = 0; i < count; i++)
        settings = order[i]->lacks_some_mpi_calls ? "imported=yes\n" TG_LACKS_SOME_MPI_CALLS : settings;
    tg_progress_stage("writing the trace", (int64_t)job->scratch.size);
    tg_unfinished_lock();
    output.writer = tg_writer_create(path,
                                     &(struct tg_trace_header){job->world_size, output.id, .command = command,
                                                               .settings = settings, .imported = true},
                                     false);
    bool written = output.writer != NULL;
    if (written)
        tg_unfinished_add(path);
    tg_unfinished_unlock();
    for (size_t first = 0, end = 0; written && first < count; first = end) {
        while (end < count && order[end]->rank == order[first]->rank)
            end++;
        written = write_rank(&output, order + first, end - first);
    }
    written = tg_scratch_check(&job->scratch) && written;
    if (output.writer && !(tg_writer_close(output.writer) && written)) {
        unlink(path);
        written = false;
    }
    tg_unfinished_lock();
    tg_unfinished_forget(path);
    tg_unfinished_unlock();
    free(order);
    free(output.packet.items);
    free(output.rows.items);
    free(output.samples.items);
    tg_map_free(&output.devices);
    tg_notes_free(&output.notes);
    tg_batch_free(&output.batch);
    return written;
}
