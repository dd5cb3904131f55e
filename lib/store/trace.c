#include "store/trace.h"

#include <inttypes.h>
#include <string.h>

#include "core/log.h"
#include "store/file.h"

#define MAX_TIME (INT64_MAX / 4)

static size_t rows_in(const struct tg_trace *trace, enum tg_plain_table table)
{
    return (size_t)trace->file->commit.rows[table];
}

static bool is_time(int64_t time)
{
    return time >= -MAX_TIME && time <= MAX_TIME;
}

static bool is_rank(const struct tg_trace *trace, int32_t rank)
{
    return rank >= 0 && rank < trace->world_size;
}

/* Every window has a note or a batch, or follows one that has. */
static bool is_window(const struct tg_trace *trace, int32_t window)
{
    return window >= 0 && (size_t)window <= rows_in(trace, TG_WINDOWS) + trace->batch_count;
}

static int compare_batches(const void *left, const void *right)
{
    const struct tg_batch_row *a = left, *b = right;
    return a->rank != b->rank ? TG_COMPARE(a->rank, b->rank) : TG_COMPARE(a->number, b->number);
}

static int compare_windows(const void *left, const void *right)
{
    const struct tg_window_note *a = left, *b = right;
    return a->rank != b->rank ? TG_COMPARE(a->rank, b->rank) : TG_COMPARE(a->window, b->window);
}

static int compare_samples(const void *left, const void *right)
{
    const struct tg_clock_note *a = left, *b = right;
    return a->rank != b->rank ? TG_COMPARE(a->rank, b->rank) : TG_COMPARE(a->time, b->time);
}

static bool index_notes(struct tg_trace *trace)
{
    struct tg_rank_note *ranks = trace->tables[TG_RANKS];
    for (struct tg_rank_note *note = ranks; note < ranks + rows_in(trace, TG_RANKS); note++) {
        if (!is_rank(trace, note->rank) || !is_time(note->started) || !is_time(note->to_wall))
            return false;
        note->host[sizeof note->host - 1] = '\0';
        trace->ranks[note->rank].note = note;
        if (trace->imported && note->recorded &&
            (!tg_trace_recorded(trace, trace->root) || note->rank < trace->root))
            trace->root = note->rank;
    }
    struct tg_device_note *devices = trace->tables[TG_DEVICES];
    trace->devices = devices;
    trace->device_count = rows_in(trace, TG_DEVICES);
    for (size_t i = 0; i < trace->device_count; i++) {
        devices[i].name[sizeof devices[i].name - 1] = '\0';
        devices[i].uuid[sizeof devices[i].uuid - 1] = '\0';
        devices[i].bus_id[sizeof devices[i].bus_id - 1] = '\0';
    }

    struct tg_drop_note *drops = trace->tables[TG_DROPS];
    trace->drops = drops;
    trace->drop_count = rows_in(trace, TG_DROPS);
    for (size_t i = 0; i < trace->drop_count; i++) {
        drops[i].reason[sizeof drops[i].reason - 1] = '\0';
        if (drops[i].count < 0 || __builtin_add_overflow(trace->dropped, drops[i].count, &trace->dropped))
            return false;
    }
    return true;
}

static bool index_batches(struct tg_trace *trace)
{
    struct tg_batch_row *rows = trace->tables[TG_BATCHES];
    tg_sort(rows, trace->batch_count, sizeof *rows, compare_batches);
    for (const struct tg_batch_row *row = rows; row < rows + trace->batch_count; row++) {
        if (!is_rank(trace, row->rank) || !trace->ranks[row->rank].note || !is_time(row->shift) ||
            !is_time(row->first_start) || !is_time(row->last_end) ||
            (row->count[TG_EVENTS] && !is_window(trace, row->window)))
            return false;
        for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++)
            if (row->first[table] < 0 || row->count[table] < 0 || row->count[table] > TG_MAX_BATCH_ROWS)
                return false;
        struct tg_trace_rank *rank = &trace->ranks[row->rank];
        if (rank->batch_count++ == 0)
            rank->batches = row;
        rank->ended = row->final;
        trace->events += row->count[TG_EVENTS];
        if (row->count[TG_EVENTS])
            trace->window_count = TG_MAX(trace->window_count, (size_t)row->window + 1);
    }
    return true;
}

static bool index_windows(struct tg_trace *trace)
{
    struct tg_window_note *notes = trace->tables[TG_WINDOWS];
    tg_sort(notes, rows_in(trace, TG_WINDOWS), sizeof *notes, compare_windows);
    for (const struct tg_window_note *note = notes; note < notes + rows_in(trace, TG_WINDOWS); note++) {
        if (!is_rank(trace, note->rank) || !trace->ranks[note->rank].note ||
            !is_window(trace, note->window) || !is_time(note->begin) || !is_time(note->end))
            return false;
        if (trace->ranks[note->rank].window_count++ == 0)
            trace->ranks[note->rank].windows = note;
        trace->window_count = TG_MAX(trace->window_count, (size_t)note->window + 1);
    }
    return true;
}

static bool index_clocks(struct tg_trace *trace)
{
    struct tg_clock_note *samples = trace->tables[TG_CLOCKS];
    tg_sort(samples, rows_in(trace, TG_CLOCKS), sizeof *samples, compare_samples);
    struct tg_clock_note *kept = samples;
    for (const struct tg_clock_note *sample = samples; sample < samples + rows_in(trace, TG_CLOCKS);
         sample++) {
        /* A reference is always a lower rank, so every chain of them ends. */
        if (!is_rank(trace, sample->rank) || sample->reference < 0 || sample->reference >= sample->rank ||
            !is_time(sample->time) || !is_time(sample->offset) || !is_time(sample->error) ||
            sample->error < (trace->imported ? TG_NONE : 0))
            return false;
        struct tg_clock_model *clock = &trace->ranks[sample->rank].clock;
        /* A gather at a job's end may measure against another rank than its collectives did. */
        if (clock->count > 0 && sample->reference != clock->samples->reference)
            continue;
        *kept = *sample;
        if (clock->count++ == 0)
            clock->samples = kept;
        kept++;
        clock->max_drift = (double)trace->header.max_drift_ppm / 1e6;
        clock->max_wander = (double)trace->header.max_wander_ppm / 1e6;
    }
    return true;
}

/* Estimates from the wall clocks the offset of a rank that was never measured against rank 0. */
static struct tg_clock_estimate unmeasured_offset(const struct tg_trace *trace, int rank)
{
    const struct tg_rank_note *own = trace->ranks[rank].note, *root = trace->ranks[trace->root].note;
    if (rank == trace->root || (own && root && own->clock_id == root->clock_id))
        return (struct tg_clock_estimate){0, 0};
    return (struct tg_clock_estimate){own && root ? root->to_wall - own->to_wall : 0, TG_NONE};
}

bool tg_share_a_host(const struct tg_trace *trace, int a, int b)
{
    return trace->ranks[a].note->host[0] &&
           strcmp(trace->ranks[a].note->host, trace->ranks[b].note->host) == 0;
}

int64_t tg_trace_align(const struct tg_trace *trace, int rank, int64_t time)
{
    for (; trace->ranks[rank].clock.count > 0; rank = trace->ranks[rank].clock.samples->reference)
        time -= tg_clock_estimate(&trace->ranks[rank].clock, time).offset;
    return time - unmeasured_offset(trace, rank).offset;
}

static int64_t widest_error(const struct tg_trace *trace, int rank, int64_t begin, int64_t end)
{
    int64_t error = 0;
    for (; trace->ranks[rank].clock.count > 0; rank = trace->ranks[rank].clock.samples->reference) {
        const struct tg_clock_model *clock = &trace->ranks[rank].clock;
        for (size_t i = 0; i < clock->count; i++)
            if (clock->samples[i].error == TG_NONE)
                return TG_NONE;
        error += tg_clock_widest_error(clock, begin, end);
        begin -= tg_clock_estimate(clock, begin).offset;
        end -= tg_clock_estimate(clock, end).offset;
    }
    return unmeasured_offset(trace, rank).error == TG_NONE ? TG_NONE : error;
}

static void summarise_rank(struct tg_trace *trace, int index)
{
    struct tg_trace_rank *rank = &trace->ranks[index];
    int64_t first_sample = rank->clock.count ? rank->clock.samples->time : rank->note->started;
    int64_t begin = first_sample, end = first_sample;
    for (const struct tg_batch_row *row = rank->batches; row < rank->batches + rank->batch_count; row++) {
        if (row->count[TG_EVENTS] > 0) {
            begin = TG_MIN(begin, row->first_start + row->shift);
            end = TG_MAX(end, row->last_end + row->shift);
        } else if (row->count[TG_SUMMARIES] == 0) {
            continue;
        }
        int64_t first_start = tg_trace_align(trace, index, row->first_start + row->shift);
        int64_t last_end = tg_trace_align(trace, index, row->last_end + row->shift);
        trace->origin = TG_MIN(trace->origin, first_start);
        trace->end = TG_MAX(trace->end, last_end);
    }
    rank->clock_offset = first_sample - tg_trace_align(trace, index, first_sample);
    rank->clock_error = widest_error(trace, index, begin, end);
}

static void widen_steps(struct tg_trace_window *window, int64_t first, int64_t last)
{
    if (first != TG_NONE && (window->first_step == TG_NONE || first < window->first_step))
        window->first_step = first;
    window->last_step = TG_MAX(window->last_step, last);
}

static void widen_times(const struct tg_trace *trace, struct tg_trace_window *window,
                        const struct tg_batch_row *row)
{
    int64_t first = tg_trace_align(trace, row->rank, row->first_start + row->shift),
            end = tg_trace_align(trace, row->rank, row->last_end + row->shift);
    window->times.first = window->events > 0 ? TG_MIN(window->times.first, first) : first;
    window->times.end = window->events > 0 ? TG_MAX(window->times.end, end) : end;
}

static void summarise(struct tg_trace *trace)
{
    size_t closed_on_all = SIZE_MAX;
    trace->origin = INT64_MAX;
    trace->end = INT64_MIN;
    trace->all_ranks_ended = true;
    for (int index = 0; index < trace->world_size; index++) {
        const struct tg_trace_rank *rank = &trace->ranks[index];
        if (rank->note)
            summarise_rank(trace, index);
        /* An import need not have every rank, but one that was killed has none. */
        trace->all_ranks_ended &= rank->ended || (trace->imported && !rank->note && index != trace->root);
        if (!rank->ended && !trace->imported && (!rank->note || rank->note->recorded))
            closed_on_all = TG_MIN(closed_on_all, rank->window_count);
    }
    if (trace->origin == INT64_MAX)
        trace->origin = trace->end = 0;

    trace->windows = tg_allocate(trace->window_count, sizeof *trace->windows);
    for (size_t i = 0; i < trace->window_count; i++)
        trace->windows[i] = (struct tg_trace_window){TG_NONE, TG_NONE, 0, i < closed_on_all};
    for (const struct tg_drop_note *drop = trace->drops; drop < trace->drops + trace->drop_count; drop++)
        if (drop->kind == TG_DROPPED_END_OF_INPUT && (size_t)drop->window < trace->window_count)
            trace->windows[drop->window].complete = false;
    const struct tg_window_note *notes = trace->tables[TG_WINDOWS];
    for (size_t i = 0; i < rows_in(trace, TG_WINDOWS); i++)
        widen_steps(&trace->windows[notes[i].window], notes[i].first_step, notes[i].last_step);
    const struct tg_batch_row *rows = trace->tables[TG_BATCHES];
    for (const struct tg_batch_row *row = rows; row < rows + trace->batch_count; row++) {
        if (row->count[TG_EVENTS] > 0) {
            widen_steps(&trace->windows[row->window], row->first_step, row->last_step);
            widen_times(trace, &trace->windows[row->window], row);
            trace->windows[row->window].events += row->count[TG_EVENTS];
        }
    }
}

/* A row of `drops` says where the clocks came from. No event was lost, so the row is taken out of the drops.
 */
static void find_origin_of_clocks(struct tg_trace *trace)
{
    struct tg_drop_note *drops = trace->tables[TG_DROPS];
    size_t kept = 0;
    for (size_t i = 0; i < trace->drop_count; i++)
        if (drops[i].kind != TG_DROPPED_CLOCK_SAMPLES)
            drops[kept++] = drops[i];
    trace->clocks_from_collectives = trace->imported || kept < trace->drop_count;
    trace->drop_count = kept;
}

/* In memory, the table of batches has the sampled ones too. They are read in pieces, because a monitored run
 * has millions, and converting a row takes several times its size. */
static bool read_batches(struct tg_trace *trace, size_t latest_of_a_rank)
{
    enum {
        PIECE = 1024
    };
    size_t sampled = rows_in(trace, TG_SAMPLED_BATCHES), world_size = (size_t)trace->file->header.world_size;
    size_t old = sampled / world_size > latest_of_a_rank ? sampled - latest_of_a_rank * world_size : 0;
    size_t capacity = rows_in(trace, TG_BATCHES) + sampled - old + PIECE;
    trace->tables[TG_BATCHES] = tg_allocate(capacity, sizeof(struct tg_batch_row));
    const enum tg_plain_table indices[] = {TG_BATCHES, TG_SAMPLED_BATCHES};
    for (const enum tg_plain_table *index = indices; index < indices + TG_COUNT(indices); index++) {
        for (size_t first = 0; first < rows_in(trace, *index); first += PIECE) {
            size_t count = TG_MIN(rows_in(trace, *index) - first, (size_t)PIECE);
            struct tg_batch_row *rows = trace->tables[TG_BATCHES] =
                tg_grow(trace->tables[TG_BATCHES], &capacity, trace->batch_count + count, sizeof *rows);
            const struct tg_batch_row *piece = rows + trace->batch_count;
            if (!tg_file_read_rows(trace->file, *index, first, count, rows + trace->batch_count))
                return false;
            for (size_t i = 0; i < count; i++)
                if (piece[i].count[TG_SUMMARIES] == 0 || first + i >= old)
                    rows[trace->batch_count++] = piece[i];
        }
    }
    return true;
}

static bool read_index(struct tg_trace *trace, size_t latest_of_a_rank)
{
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++)
        if (!(trace->tables[table] = tg_file_read_table(trace->file, table)))
            return false;
    if (!read_batches(trace, latest_of_a_rank))
        return false;
    trace->path = trace->file->path.text;
    trace->header = trace->file->header;
    trace->unclosed = trace->file->superblock.unclosed;
    trace->imported = trace->header.imported;
    trace->world_size = (int)trace->header.world_size;
    trace->ranks = tg_allocate((size_t)trace->world_size, sizeof *trace->ranks);
    if (!index_notes(trace) || !index_batches(trace) || !index_windows(trace) || !index_clocks(trace))
        return tg_fail("%s is damaged: its index holds impossible values", trace->path);
    trace->skipped = tg_allocate(trace->batch_count, sizeof *trace->skipped);
    find_origin_of_clocks(trace);
    summarise(trace);
    return true;
}

struct tg_trace *tg_trace_open(const char *path)
{
    return tg_trace_open_latest(path, SIZE_MAX);
}

struct tg_trace *tg_trace_open_latest(const char *path, size_t batches_of_a_rank)
{
    struct tg_trace *trace = tg_allocate(1, sizeof *trace);
    trace->file = tg_allocate(1, sizeof *trace->file);
    if (tg_file_open(trace->file, path, false) && read_index(trace, batches_of_a_rank))
        return trace;
    tg_trace_close(trace);
    return NULL;
}

struct tg_rows tg_trace_notes(const struct tg_trace *trace, enum tg_plain_table table)
{
    return (struct tg_rows){trace->tables[table], rows_in(trace, table)};
}

int64_t tg_trace_skipped(const struct tg_trace *trace)
{
    int64_t total = 0;
    for (size_t i = 0; trace->skipped && i < trace->batch_count; i++)
        total += trace->skipped[i];
    return total;
}

void tg_trace_close(struct tg_trace *trace)
{
    int64_t skipped = tg_trace_skipped(trace);
    if (skipped > 0)
        tg_log("%s: " TG_SKIPPED_MESSAGE, trace->path, skipped);
    tg_file_close(trace->file);
    for (int table = 0; table < TG_COMMITS; table++)
        free(trace->tables[table]);
    free(trace->file);
    free(trace->skipped);
    free(trace->ranks);
    free(trace->windows);
    free(trace);
}

bool tg_is_trace_of_job(const char *path, uint64_t job)
{
    struct tg_file file = {0};
    bool was_muted = tg_log_mute(true);
    bool matches = tg_file_open(&file, path, false) && file.header.job == job;
    tg_file_close(&file);
    tg_log_mute(was_muted);
    return matches;
}
