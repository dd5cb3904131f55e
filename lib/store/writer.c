#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "core/map.h"
#include "store/file.h"
#include "store/format_1.h"
#include "store/lock.h"
#include "store/packet_tables.h"
#include "store/publish.h"

enum {
    MAX_REMEMBERED_TABLES = 1 << 15,
    MAX_REMEMBERED_BYTES = 16384, /* Larger tables seldom repeat, and hashing them would cost rank 0 time. */
};

struct tg_writer {
    struct tg_file file;
    int descriptor;       /* HDF5 does not sync the file, so the writer opens it once more. */
    struct tg_lock *lock; /* A job's writer holds this. A merge holds a lock of its own. */
    const char *advice;
    tg_packet_listener *listen;
    void *listener;
    uint64_t job;
    int64_t world_size, events;
    struct tg_stored_rank *ranks;
    struct tg_commit_row written;
    struct tg_map remembered; /* From the hash of a table that later batches may repeat, to its first row. */
    bool uncommitted, broken;
};

static void release(struct tg_writer *writer)
{
    tg_unlock(writer->lock);
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    free(writer->ranks);
    tg_map_free(&writer->remembered);
    free(writer);
}

/* The file is made under another name, so that no reader and no kill finds half of a trace. */
struct tg_writer *tg_writer_create(const char *path, const struct tg_trace_header *header, bool keep_parts)
{
    struct tg_path unready =
        tg_path_format("%s/.tracegather-%016" PRIx64 ".h5", tg_path_folder(path).text,
                       tg_hash_bytes(header->job ^ header->author, basename(path), strlen(basename(path))));
    struct tg_writer *writer = tg_allocate(1, sizeof *writer);
    writer->job = header->job;
    writer->world_size = header->world_size;
    writer->ranks = tg_allocate((size_t)header->world_size, sizeof *writer->ranks);
    writer->descriptor = tg_create_unready(path, unready.text);
    /* The first commit is empty. It is made so that a file with none is known to be damaged. */
    writer->uncommitted = true;
    if (writer->descriptor >= 0 && tg_file_create(&writer->file, unready.text, path, header) &&
        tg_writer_commit(writer)) {
        writer->lock = tg_lock_for_job(unready.text);
        if (tg_publish(unready.text, path, header->job, keep_parts))
            return writer;
        tg_log("cannot write %s: %s", path, strerror(errno));
    }
    if (writer->descriptor >= 0)
        unlink(unready.text);
    release(writer);
    return NULL;
}

/* Takes note of a stored packet, unless its row is damaged or a later packet is known. */
static void recall_packet(struct tg_writer *writer, int32_t rank, int64_t number, bool final)
{
    if (rank >= 0 && rank < writer->world_size && number >= writer->ranks[rank].next_number &&
        number < INT64_MAX) {
        writer->ranks[rank].next_number = number + 1;
        writer->ranks[rank].has_ended = final;
    }
}

static void recall_rank(struct tg_writer *writer, const struct tg_rank_note *note)
{
    if (note->rank >= 0 && note->rank < writer->world_size) {
        writer->ranks[note->rank].started = note->started;
        writer->ranks[note->rank].clock_id = note->clock_id;
    }
}

static bool recall_batches(struct tg_writer *writer, enum tg_plain_table index)
{
    struct tg_batch_row *batches = tg_file_read_table(&writer->file, index);
    bool is_read = batches != NULL;
    for (int64_t i = 0; is_read && i < writer->file.commit.rows[index]; i++)
        recall_packet(writer, batches[i].rank, batches[i].number, batches[i].final);
    free(batches);
    return is_read;
}

static bool resume(struct tg_writer *writer)
{
    struct tg_file *file = &writer->file;
    writer->job = file->header.job;
    writer->world_size = file->header.world_size;
    writer->written = file->commit;
    writer->ranks = tg_allocate((size_t)writer->world_size, sizeof *writer->ranks);
    if (!recall_batches(writer, TG_BATCHES) || !recall_batches(writer, TG_SAMPLED_BATCHES))
        return false;
    struct tg_empty_packet_row *empty = tg_file_read_table(file, TG_EMPTY_PACKETS);
    struct tg_rank_note *notes = empty ? tg_file_read_table(file, TG_RANKS) : NULL;
    bool is_read = notes != NULL;
    for (int64_t i = 0; is_read && i < file->commit.rows[TG_RANKS]; i++)
        recall_rank(writer, &notes[i]);
    for (int64_t i = 0; is_read && i < file->commit.rows[TG_EMPTY_PACKETS]; i++)
        recall_packet(writer, empty[i].rank, empty[i].number, false);
    free(empty);
    free(notes);
    return is_read;
}

struct tg_writer *tg_writer_reopen(const char *path)
{
    struct tg_writer *writer = tg_allocate(1, sizeof *writer);
    writer->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (tg_file_open(&writer->file, path, true) && resume(writer))
        return writer;
    tg_file_close(&writer->file);
    release(writer);
    return NULL;
}

static bool append_rows(struct tg_writer *writer, enum tg_plain_table table, const void *rows, size_t count)
{
    size_t first = (size_t)writer->written.rows[table];
    writer->written.rows[table] += (int64_t)count;
    return tg_file_write_rows(&writer->file, table, first, count, rows);
}

static bool append_notes(struct tg_writer *writer, const struct tg_packet_contents *contents)
{
    for (int table = 0; table < TG_NOTE_TABLE_COUNT; table++) {
        size_t first = (size_t)writer->written.rows[table], count = contents->note_counts[table];
        writer->written.rows[table] += (int64_t)count;
        if (!tg_dataset_write(&writer->file.plain[table], first, count, contents->notes[table]))
            return false;
    }
    return true;
}

/* Stores one table's chunks, and puts into the contents' row where they went. */
static bool append_chunks(struct tg_writer *writer, struct tg_packet_contents *contents,
                          enum tg_batch_table table)
{
    struct tg_layout layout;
    tg_layout_of(&layout, &tg_batch_tables[table], contents->revision, contents->row.chunk_rows[table]);
    struct tg_dataset *datasets = tg_file_datasets(&writer->file, table, &layout);
    if (!datasets)
        return false;
    /* Chunks that a killed writer never committed are passed over, since a chunk of zeros is not written and
     * would not replace them. */
    size_t first_chunk = 0, count = tg_layout_chunks(&layout, (size_t)contents->row.count[table]);
    for (size_t i = 0; i < layout.dataset_count; i++)
        first_chunk = TG_MAX(first_chunk, tg_layout_chunks(&layout, (size_t)datasets[i].rows));
    contents->row.first[table] = (int64_t)(first_chunk * layout.chunk_rows);

    for (struct tg_dataset *dataset = datasets; dataset < datasets + layout.dataset_count; dataset++) {
        if (!tg_dataset_extend(dataset, (first_chunk + count) * layout.chunk_rows))
            return false;
        for (size_t i = first_chunk; i < first_chunk + count; i++) {
            struct tg_packet_view chunk = tg_packet_take_chunk(&contents->chunks[table]);
            if (chunk.size > 0 &&
                !tg_dataset_write_chunk(dataset, i * layout.chunk_rows, chunk.data, chunk.size))
                return false;
        }
    }
    return true;
}

/* A job's windows mostly have the same names, tracks and communicators, which are then stored only once. */
static bool append_table(struct tg_writer *writer, struct tg_packet_contents *contents,
                         enum tg_batch_table table)
{
    struct tg_batch_row *row = &contents->row;
    struct tg_packet_view chunks = contents->chunks[table];
    if (row->count[table] == 0)
        return true;
    if (!tg_batch_tables[table].repeats || chunks.size > MAX_REMEMBERED_BYTES)
        return append_chunks(writer, contents, table);

    uint64_t hash = tg_hash_bytes(tg_hash_mix(table, row->chunk_rows[table]), chunks.data, chunks.size);
    const uint64_t *first = tg_map_find(&writer->remembered, hash);
    if (first) {
        row->first[table] = (int64_t)*first;
        return true;
    }
    if (!append_chunks(writer, contents, table))
        return false;
    if (writer->remembered.count == MAX_REMEMBERED_TABLES)
        tg_map_clear(&writer->remembered);
    *tg_map_add(&writer->remembered, hash) = (uint64_t)row->first[table];
    return true;
}

/* Readers learn from a rank's last row in the index whether it has ended, so a change of that needs a row
 * too. */
static bool needs_row_in_index(const struct tg_writer *writer, const struct tg_batch_row *row)
{
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++)
        if (row->count[table] > 0)
            return true;
    return row->final || writer->ranks[row->rank].has_ended ||
           writer->file.revision < tg_plain_tables[TG_EMPTY_PACKETS].since;
}

static enum tg_plain_table index_for(const struct tg_batch_row *row)
{
#define COUNT_OF(table, ...) row->count[table] ||
    return TG_SAMPLED_TABLES(COUNT_OF) false ? TG_SAMPLED_BATCHES : TG_BATCHES;
}

static bool append_contents(struct tg_writer *writer, struct tg_packet_contents *contents)
{
    const struct tg_batch_row *row = &contents->row;
    if (!append_notes(writer, contents))
        return false;
    if (!needs_row_in_index(writer, row))
        return append_rows(writer, TG_EMPTY_PACKETS, &(struct tg_empty_packet_row){row->rank, row->number},
                           1);
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++)
        if (!append_table(writer, contents, table))
            return false;
    return append_rows(writer, index_for(row), row, 1);
}

/* A tool such as h5repack may have changed a dataset, so that a packet's chunks no longer fit it. A dataset
 * that cannot be opened is left for append_chunks to report. */
static bool can_take_chunks(struct tg_writer *writer, const struct tg_packet_contents *contents)
{
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++) {
        if (contents->row.count[table] == 0)
            continue;
        struct tg_layout layout;
        tg_layout_of(&layout, &tg_batch_tables[table], contents->revision, contents->row.chunk_rows[table]);
        const struct tg_dataset *datasets = tg_file_datasets(&writer->file, table, &layout);
        for (size_t i = 0; datasets && i < layout.dataset_count; i++)
            if (!datasets[i].has_our_chunks)
                return false;
    }
    return true;
}

static bool fail_writing(struct tg_writer *writer, const char *cause)
{
    writer->broken = true;
    return tg_fail("cannot write %s: %s%s", writer->file.path.text, cause,
                   writer->advice ? writer->advice : "");
}

/* Returns the start of a message that says why the packet does not belong here, or NULL if it does. */
static const char *objection_to(const struct tg_writer *writer, const struct tg_bytes *packet,
                                struct tg_packet_contents *contents)
{
    const struct tg_packet_header *header = (const struct tg_packet_header *)packet->items;
    if (!tg_packet_parse(packet, contents))
        return "a damaged packet";
    if (header->job != writer->job || header->row.rank < 0 || header->row.rank >= writer->world_size)
        return "a packet from another job";
    if (contents->revision != writer->file.revision)
        return "a packet from another version of tracegather";
    /* Launches that have no id of their own differ in when their ranks started. */
    const struct tg_stored_rank *rank = &writer->ranks[header->row.rank];
    struct tg_rank_note note;
    if (header->row.number < rank->next_number && tg_packet_rank_note(contents, &note) &&
        note.started != rank->started)
        return "a packet from another run of its rank";
    return NULL;
}

bool tg_writer_can_append(const struct tg_writer *writer, const struct tg_bytes *packet)
{
    struct tg_packet_contents contents;
    return !objection_to(writer, packet, &contents) &&
           contents.row.number <= writer->ranks[contents.row.rank].next_number;
}

bool tg_writer_append(struct tg_writer *writer, const struct tg_bytes *packet)
{
    const struct tg_packet_header *header = (const struct tg_packet_header *)packet->items;
    struct tg_packet_contents contents;
    if (writer->broken)
        return false;
    const char *objection = objection_to(writer, packet, &contents);
    if (objection)
        return tg_fail("%s cannot be added to %s", objection, writer->file.path.text);
    const struct tg_stored_rank *rank = &writer->ranks[header->row.rank];
    if (header->row.number < rank->next_number)
        return true;
    if (header->row.number > rank->next_number)
        return tg_fail("packets of rank %d are missing, so later ones cannot be added to %s",
                       header->row.rank, writer->file.path.text);

    if (!can_take_chunks(writer, &contents))
        return tg_fail("another tool has changed the tables of %s, so nothing can be added to it",
                       writer->file.path.text);

    /* Appending uses the views of the chunks up. */
    if (writer->listen)
        writer->listen(writer->listener, &contents);
    if (!append_contents(writer, &contents))
        return fail_writing(writer, tg_hdf5_cause());
    struct tg_rank_note note;
    if (tg_packet_rank_note(&contents, &note))
        recall_rank(writer, &note);
    recall_packet(writer, header->row.rank, header->row.number, header->row.final);
    writer->ranks[header->row.rank].windows += (int64_t)contents.note_counts[TG_WINDOWS];
    writer->events += contents.row.count[TG_EVENTS];
    writer->uncommitted = true;
    return true;
}

void tg_writer_set_listener(struct tg_writer *writer, tg_packet_listener *listen, void *listener)
{
    writer->listen = listen;
    writer->listener = listener;
}

bool tg_writer_add_alert(struct tg_writer *writer, int32_t number, const char *json)
{
    writer->uncommitted = true;
    while (*json) {
        struct tg_alert_note note = {number};
        size_t length = strnlen(json, sizeof note.json - 1);
        memcpy(note.json, json, length);
        json += length;
        if (!append_rows(writer, TG_ALERTS, &note, 1))
            return fail_writing(writer, tg_hdf5_cause());
    }
    return true;
}

bool tg_writer_add_clocks(struct tg_writer *writer, const struct tg_clock_note *samples, size_t count)
{
    struct tg_drop_note note = {samples->rank, TG_NONE, 0, TG_CLOCKS_REPLACED, TG_DROPPED_CLOCK_SAMPLES};
    writer->uncommitted = true;
    return (append_rows(writer, TG_CLOCKS, samples, count) && append_rows(writer, TG_DROPS, &note, 1)) ||
           fail_writing(writer, tg_hdf5_cause());
}

/* A file system that cannot sync gives EINVAL. */
static bool sync_file(const struct tg_writer *writer)
{
    return fdatasync(writer->descriptor) == 0 || errno == EINVAL;
}

/* The data must be in the file before the row that counts it: one flush orders nothing. */
bool tg_writer_commit(struct tg_writer *writer)
{
    struct tg_file *file = &writer->file;
    if (writer->broken || !writer->uncommitted)
        return !writer->broken;
    if (H5Fflush(file->handle, H5F_SCOPE_LOCAL) < 0)
        return fail_writing(writer, tg_hdf5_cause());
    /* Network file systems report a full disk only now. */
    struct stat status;
    if (!sync_file(writer) || fstat(writer->descriptor, &status) != 0)
        return fail_writing(writer, strerror(errno));
    writer->written.file_size = status.st_size;
    if (!tg_file_write_rows(file, TG_COMMITS, file->commit_count++, 1, &writer->written) ||
        H5Fflush(file->handle, H5F_SCOPE_LOCAL) < 0)
        return fail_writing(writer, tg_hdf5_cause());
    /* The ranks are about to delete their copies, and other nodes see only what has been synced. */
    if (!sync_file(writer))
        return fail_writing(writer, strerror(errno));
    writer->uncommitted = false;
    return true;
}

bool tg_writer_close(struct tg_writer *writer)
{
    bool closed =
        tg_writer_commit(writer) && (tg_file_close(&writer->file) || fail_writing(writer, tg_hdf5_cause()));
    release(writer);
    return closed;
}

const struct tg_stored_rank *tg_writer_ranks(const struct tg_writer *writer)
{
    return writer->ranks;
}

uint64_t tg_writer_inode(const struct tg_writer *writer)
{
    struct stat status = {0};
    fstat(writer->descriptor, &status);
    return status.st_ino;
}

int64_t tg_writer_events(const struct tg_writer *writer)
{
    return writer->events;
}

void tg_writer_set_advice(struct tg_writer *writer, const char *advice)
{
    writer->advice = advice;
}

void tg_writer_unlink(const struct tg_writer *writer)
{
    if (tg_is_same_file(writer->file.path.text, writer->descriptor))
        unlink(writer->file.path.text);
}
