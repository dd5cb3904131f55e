#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/log.h"
#include "store/file.h"
#include "store/lock.h"
#include "store/publish.h"

struct tg_writer {
    struct tg_file file;
    int descriptor;       /* to sync */
    struct tg_lock *lock; /* the job's; a merge holds its own */
    const char *advice;
    uint64_t job;
    int64_t world_size, events;
    int64_t *next_number;                 /* of each rank's packets */
    hsize_t extent[TG_BATCH_TABLE_COUNT]; /* in rows: always whole chunks */
    struct tg_commit_row written;
    struct tg_batch_row row; /* of the packet being appended */
    bool uncommitted, broken;
};

static void release(struct tg_writer *writer)
{
    tg_unlock(writer->lock);
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    free(writer->next_number);
    free(writer);
}

/* Made under another name, so that no reader and no kill finds half of a trace. */
struct tg_writer *tg_writer_create(const char *path, const struct tg_trace_header *header, bool keep_parts)
{
    struct tg_path unready =
        tg_path_format("%s/.tracegather-%016" PRIx64 ".h5", tg_path_folder(path).text,
                       tg_hash_bytes(header->job, basename(path), strlen(basename(path))));
    struct tg_writer *writer = tg_allocate(1, sizeof *writer);
    writer->job = header->job;
    writer->world_size = header->world_size;
    writer->next_number = tg_allocate((size_t)header->world_size, sizeof *writer->next_number);
    writer->descriptor = tg_create_unready(path, unready.text);
    /* An empty first commit, so that a file with none is known to be damaged. */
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

static bool resume(struct tg_writer *writer)
{
    struct tg_file *file = &writer->file;
    struct tg_batch_row *rows = tg_file_read_table(file, TG_BATCHES);
    if (!rows)
        return false;
    writer->job = file->header.job;
    writer->world_size = file->header.world_size;
    writer->written = file->commit;
    writer->next_number = tg_allocate((size_t)writer->world_size, sizeof *writer->next_number);
    for (int64_t i = 0; i < file->commit.rows[TG_BATCHES]; i++)
        if (rows[i].rank >= 0 && rows[i].rank < writer->world_size && rows[i].number < INT64_MAX)
            writer->next_number[rows[i].rank] = rows[i].number + 1;
    free(rows);

    /* Past any chunks that were never committed: a new chunk of zeros would not replace them. */
    for (int table = 0; table < TG_BATCH_TABLE_COUNT; table++) {
        for (size_t column = 0; tg_batch_tables[table].columns[column].name; column++) {
            int64_t extent = tg_dataset_rows(file->columns[table][column]);
            writer->extent[table] = TG_MAX(writer->extent[table], (hsize_t)TG_MAX(extent, 0));
        }
    }
    return true;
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

static bool append_rows(void *context, enum tg_plain_table table, const void *rows, size_t count)
{
    struct tg_writer *writer = context;
    size_t first = (size_t)writer->written.rows[table];
    writer->written.rows[table] += (int64_t)count;
    return tg_dataset_write(writer->file.plain[table], writer->file.row_types[table], first, count, rows);
}

static bool append_chunk(void *context, enum tg_batch_table table, size_t column, size_t index,
                         const void *data, size_t size)
{
    struct tg_writer *writer = context;
    hsize_t first = (hsize_t)writer->row.first[table] + index * tg_batch_tables[table].chunk_rows;
    return H5Dwrite_chunk(writer->file.columns[table][column], H5P_DEFAULT, 0, &first, size, data) >= 0;
}

static bool make_room(struct tg_writer *writer)
{
    for (int index = 0; index < TG_BATCH_TABLE_COUNT; index++) {
        const struct tg_table *table = &tg_batch_tables[index];
        size_t count = (size_t)writer->row.count[index];
        writer->row.first[index] = (int64_t)writer->extent[index];
        writer->extent[index] += tg_table_chunks(table, count) * table->chunk_rows;
        for (size_t column = 0; count > 0 && table->columns[column].name; column++)
            if (H5Dset_extent(writer->file.columns[index][column], &writer->extent[index]) < 0)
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

bool tg_writer_append(struct tg_writer *writer, const struct tg_bytes *packet)
{
    const struct tg_packet_header *header = (const struct tg_packet_header *)packet->items;
    writer->row = header->row;
    if (writer->broken)
        return false;
    if (header->job != writer->job || header->row.rank < 0 || header->row.rank >= writer->world_size)
        return tg_fail("a packet from another job cannot be added to %s", writer->file.path.text);
    int64_t *next_number = &writer->next_number[header->row.rank];
    if (header->row.number < *next_number)
        return true;
    if (header->row.number > *next_number)
        return tg_fail("packets of rank %d are missing, so later ones cannot be added to %s",
                       header->row.rank, writer->file.path.text);

    struct tg_packet_visitor visitor = {writer, append_rows, append_chunk};
    if (!make_room(writer) || !tg_packet_walk(packet, &visitor) ||
        !append_rows(writer, TG_BATCHES, &writer->row, 1))
        return fail_writing(writer, tg_file_cause());
    ++*next_number;
    writer->events += header->row.count[TG_EVENTS];
    writer->uncommitted = true;
    return true;
}

bool tg_writer_add_clocks(struct tg_writer *writer, const struct tg_clock_note *samples, size_t count)
{
    struct tg_drop_note note = {samples->rank, TG_NONE, 0, TG_CLOCKS_UNMEASURED};
    writer->uncommitted = true;
    return (append_rows(writer, TG_CLOCKS, samples, count) && append_rows(writer, TG_DROPS, &note, 1)) ||
           fail_writing(writer, tg_file_cause());
}

/* The data must be in the file before the row that counts it: one flush orders nothing. */
bool tg_writer_commit(struct tg_writer *writer)
{
    struct tg_file *file = &writer->file;
    if (writer->broken || !writer->uncommitted)
        return !writer->broken;
    if (H5Fflush(file->handle, H5F_SCOPE_LOCAL) < 0)
        return fail_writing(writer, tg_file_cause());
    /* Network file systems report a full disk only now, and the ranks are about to delete their copies. */
    struct stat status;
    if ((fdatasync(writer->descriptor) != 0 && errno != EINVAL) || fstat(writer->descriptor, &status) != 0)
        return fail_writing(writer, strerror(errno));
    writer->written.file_size = status.st_size;
    if (!tg_dataset_write(file->plain[TG_COMMITS], file->row_types[TG_COMMITS], file->commit_count++, 1,
                          &writer->written) ||
        H5Fflush(file->handle, H5F_SCOPE_LOCAL) < 0)
        return fail_writing(writer, tg_file_cause());
    writer->uncommitted = false;
    return true;
}

bool tg_writer_close(struct tg_writer *writer)
{
    bool closed =
        tg_writer_commit(writer) && (tg_file_close(&writer->file) || fail_writing(writer, tg_file_cause()));
    release(writer);
    return closed;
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
