#include "agent/spools.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/decoder.h"
#include "agent/pending.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/map.h"

/* A block that a thread has taken, and that has not been read to its end. */
struct active_block {
    uint32_t number, read;
};

#define FINISHED UINT32_MAX /* An active block gets this number when it has been read. */

struct tg_spool_reader {
    char name[32];
    struct tg_spool_header *header;
    int64_t process;
    uint32_t block_count;
    size_t mapped;                        /* This much of the file is mapped at `header`. */
    uint64_t file_size;                   /* It is the size that the file last had. */
    uint64_t seen;                        /* This many entries of the ring of taken blocks have been read. */
    TG_ARRAY(struct active_block) active; /* They are in the order taken, and so in each thread's own. */
    TG_ARRAY(uint32_t) finished;
    struct tg_decoder *decoder; /* It is NULL once it has clipped the open ranges. */
    int64_t ended_at;           /* It is 0 while the process lives. */
};

/* Maps the header and the rings. Returns NULL, with the cause in errno, on failure. */
static struct tg_spool_header *map_spool(const char *path, struct tg_spool_header *header, uint64_t *size)
{
    struct stat status;
    void *mapping = MAP_FAILED;
    int file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return NULL;
    errno = ENODATA;
    if (fstat(file, &status) == 0 && tg_read_at(file, header, sizeof *header, 0) && header->block_count > 0 &&
        (*size = (uint64_t)status.st_size) >= tg_spool_block_offset(header->block_count, 0))
        mapping = mmap(NULL, tg_spool_block_offset(header->block_count, 0), PROT_READ | PROT_WRITE,
                       MAP_SHARED, file, 0);
    int cause = errno;
    close(file);
    errno = cause;
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* A spool that is sound must stay for another agent. */
static void give_up_on(const struct tg_packer *packer, const char *path, int cause)
{
    if (cause == ENOMEM)
        tg_out_of_memory();
    if (!packer->is_wary)
        return;
    if (cause == EMFILE || cause == ENFILE) {
        tg_log("cannot read %s: %s; it stays for 'tracegather merge' on this node", path, strerror(cause));
        _Exit(TG_FAILED);
    }
    if (unlink(path) == 0) {
        tg_log("%s is damaged, and its events are lost", path);
        packer->control->shared.dropped[TG_DROP_STORAGE]++;
    }
}

static struct tg_spool_reader *open_reader(struct tg_spools *spools, const char *name)
{
    for (size_t i = 0; i < spools->readers.count; i++)
        if (strcmp(spools->readers.items[i]->name, name) == 0)
            return NULL;
    struct tg_spool_header header;
    uint64_t size = 0;
    struct tg_path path = tg_control_file(spools->packer->control, name);
    struct tg_spool_header *mapping = map_spool(path.text, &header, &size);
    if (!mapping) {
        give_up_on(spools->packer, path.text, errno);
        return NULL;
    }
    tg_folder_hold(spools->folder, name);
    struct tg_spool_reader *reader = tg_allocate(1, sizeof *reader);
    tg_copy_text(reader->name, sizeof reader->name, name);
    reader->header = mapping;
    reader->process = header.process;
    reader->block_count = header.block_count;
    reader->mapped = tg_spool_block_offset(header.block_count, 0);
    reader->file_size = size;
    reader->decoder = tg_decoder_create(spools->packer, header.process);
    TG_APPEND(spools->readers, reader);
    spools->found++;
    return reader;
}

static int is_spool(const struct dirent *entry)
{
    int64_t number;
    return strncmp(entry->d_name, TG_FILE_SPOOL, strlen(TG_FILE_SPOOL)) == 0 &&
           tg_parse_number(entry->d_name + strlen(TG_FILE_SPOOL), UINT32_MAX, &number);
}

void tg_spools_find_new(struct tg_spools *spools)
{
    const struct tg_control *control = spools->packer->control;
    if (spools->found >= control->program.spool_count && !spools->packer->is_wary)
        return;
    /* The folder is closed before a spool is opened, so that one free descriptor is enough. */
    struct dirent **entries;
    int count = scandir(control->setup.folder.text, &entries, is_spool, NULL);
    if (count < 0 && errno != ENOENT)
        give_up_on(spools->packer, control->setup.folder.text, errno);
    for (int i = 0; i < count; i++) {
        open_reader(spools, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

/* Once the rank has ended, a spool that has not been opened never will be. A successor cannot know how many
 * its predecessor has finished. */
static void find_new_or_count(struct tg_spools *spools)
{
    struct tg_control *control = spools->packer->control;
    uint32_t made = control->program.spools_made;
    tg_spools_find_new(spools);
    if (spools->packer->is_wary || tg_job_is_running(&control->states))
        return;
    /* Another thread may have had the last free descriptor for a moment. */
    for (int attempt = 0; attempt < 10 && made > spools->found + spools->unread; attempt++) {
        tg_sleep(10 * TG_MILLISECOND);
        tg_spools_find_new(spools);
    }
    uint32_t unread = made - TG_MIN(made, spools->found + spools->unread);
    control->shared.dropped[TG_DROP_UNREAD] += unread;
    spools->unread += unread;
}

static bool process_lives(const struct tg_spools *spools, const struct tg_spool_reader *reader)
{
    return tg_is_locked_by(tg_control_file(spools->packer->control, reader->name).text, (int)reader->process);
}

bool tg_spools_check(struct tg_spools *spools)
{
    find_new_or_count(spools);
    bool drain = false;
    for (size_t i = 0; i < spools->readers.count; i++) {
        struct tg_spool_reader *reader = spools->readers.items[i];
        if (!reader->ended_at && !process_lives(spools, reader))
            reader->ended_at = tg_now();
        uint64_t unseen = reader->header->taken_count - reader->seen;
        if (reader->ended_at || unseen >= tg_spool_drain_blocks(reader->block_count))
            drain = true;
    }
    return drain;
}

/* This may be called only when the events of the finished blocks are in the outbox. */
static void give_back(struct tg_spool_reader *reader)
{
    struct tg_spool_header *header = reader->header;
    for (size_t i = 0; i < reader->finished.count; i++) {
        header->rings[reader->block_count + header->freed_count % reader->block_count] =
            reader->finished.items[i];
        header->freed_count++;
    }
    reader->finished.count = 0;
}

/* Touching a block beyond the file's end would raise SIGBUS. */
static bool is_in_file(const struct tg_control *control, struct tg_spool_reader *reader, uint32_t block)
{
    struct stat status;
    uint64_t end = tg_spool_block_offset(reader->block_count, block) + TG_BLOCK_SIZE;
    if (block >= reader->block_count || end <= reader->file_size)
        return block < reader->block_count;
    /* The size of a deleted file is unknown, but its process takes only blocks that exist. */
    bool has_size = stat(tg_control_file(control, reader->name).text, &status) == 0;
    reader->file_size = has_size ? (uint64_t)status.st_size : end;
    return end <= reader->file_size;
}

/* This needs neither a descriptor nor the file's name. It may move the header. */
static void remap(struct tg_spool_reader *reader, size_t size)
{
    void *moved = mremap(reader->header, reader->mapped, size, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED)
        tg_out_of_memory();
    reader->header = moved;
    reader->mapped = size;
}

static const struct tg_block *map_block(struct tg_spool_reader *reader, uint32_t block)
{
    if (tg_spool_block_offset(reader->block_count, block) + TG_BLOCK_SIZE > reader->mapped)
        remap(reader, reader->file_size);
    return tg_spool_block(reader->header, reader->block_count, block);
}

/* Blocks stay mapped, which saves page faults, unless the spools of many processes could pass a limit. */
static void unmap_blocks_if_limited(struct tg_spool_reader *reader)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        remap(reader, tg_spool_block_offset(reader->block_count, 0));
}

static void read_block(struct tg_packer *packer, struct tg_spool_reader *reader, struct active_block *active)
{
    if (!is_in_file(packer->control, reader, active->number)) {
        packer->control->shared.dropped[TG_DROP_STORAGE]++;
        active->number = FINISHED;
        return;
    }
    const struct tg_block *block = map_block(reader, active->number);
    /* The state is read first, because only a full block's length is final. */
    uint32_t state = block->state;
    uint32_t used = block->used;
    tg_decoder_feed(reader->decoder, block, active->read, used);
    if (state == TG_BLOCK_THREAD_ENDED)
        tg_decoder_end_thread(reader->decoder, block->writer);
    active->read = used;
    packer->has_news = true;
    if (state != TG_BLOCK_OPEN) {
        TG_APPEND(reader->finished, active->number);
        active->number = FINISHED;
    }
}

/* A damaged ring can name a block many times, and its events would be repeated. */
static void forget_repeated_blocks(struct tg_spool_reader *reader)
{
    struct tg_map times_named = {0};
    for (size_t i = 0; i < reader->active.count; i++)
        if ((*tg_map_add(&times_named, reader->active.items[i].number))++ > 0)
            reader->active.items[i].number = FINISHED;
    tg_map_free(&times_named);
}

static void read_blocks(struct tg_packer *packer, struct tg_spool_reader *reader)
{
    uint64_t taken = reader->header->taken_count;
    for (; reader->seen < taken && reader->active.count < reader->block_count; reader->seen++)
        TG_APPEND(reader->active,
                  (struct active_block){reader->header->rings[reader->seen % reader->block_count], 0});
    if (packer->is_wary)
        forget_repeated_blocks(reader);
    for (size_t i = 0; i < reader->active.count; i++) {
        if (reader->active.items[i].number != FINISHED)
            read_block(packer, reader, &reader->active.items[i]);
        if (reader->finished.count >= 2 * (size_t)tg_spool_drain_blocks(reader->block_count)) {
            tg_packer_ship(packer, false);
            give_back(reader);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < reader->active.count; i++)
        if (reader->active.items[i].number != FINISHED)
            reader->active.items[kept++] = reader->active.items[i];
    reader->active.count = kept;
    unmap_blocks_if_limited(reader);
}

static void close_reader(struct tg_spools *spools, struct tg_spool_reader *reader)
{
    munmap(reader->header, reader->mapped);
    tg_folder_remove(spools->folder, reader->name);
    tg_remove_pending_file(spools->packer->control, reader->process);
    free(reader->active.items);
    free(reader->finished.items);
    free(reader);
}

void tg_spools_drain(struct tg_spools *spools, int64_t closed_windows, int64_t stopped_at)
{
    for (size_t i = 0; i < spools->readers.count; i++) {
        struct tg_spool_reader *reader = spools->readers.items[i];
        read_blocks(spools->packer, reader);
        tg_decoder_settle(reader->decoder, closed_windows, stopped_at);
        if (reader->ended_at) {
            tg_read_pending_file(spools->packer->control, reader->decoder, reader->process, reader->ended_at);
            tg_decoder_destroy(reader->decoder, reader->ended_at);
            reader->decoder = NULL;
            spools->packer->has_news = true;
        }
    }
    tg_packer_ship(spools->packer, false);
    size_t kept = 0;
    for (size_t i = 0; i < spools->readers.count; i++) {
        struct tg_spool_reader *reader = spools->readers.items[i];
        give_back(reader);
        if (reader->ended_at)
            close_reader(spools, reader);
        else
            spools->readers.items[kept++] = reader;
    }
    spools->readers.count = kept;
}

void tg_spools_forget(struct tg_spools *spools, int64_t process)
{
    for (size_t i = spools->readers.count; i > 0; i--) {
        struct tg_spool_reader *reader = spools->readers.items[i - 1];
        if (reader->process != process)
            continue;
        tg_decoder_destroy(reader->decoder, tg_now());
        close_reader(spools, reader);
        spools->readers.items[i - 1] = spools->readers.items[--spools->readers.count];
    }
}

int64_t tg_spools_end_all(struct tg_spools *spools, int64_t earliest)
{
    tg_spools_find_new(spools);
    int64_t end = earliest;
    for (size_t i = 0; i < spools->readers.count; i++) {
        /* The list of active blocks has a limit, and restored blocks that are finished may fill it in the
         * first pass. */
        for (int pass = 0; pass < 2; pass++)
            read_blocks(spools->packer, spools->readers.items[i]);
        int64_t latest = tg_decoder_latest_time(spools->readers.items[i]->decoder);
        end = tg_is_near(latest, earliest) ? TG_MAX(end, latest) : end;
    }
    tg_packer_ship(spools->packer, false);
    end = TG_MAX(end, spools->packer->latest_end) + 1;
    for (size_t i = 0; i < spools->readers.count; i++)
        spools->readers.items[i]->ended_at = end;
    return end;
}

struct saved_reader {
    char name[32];
    uint64_t seen, has_ended;
};

void tg_spools_save(const struct tg_spools *spools, struct tg_bytes *out)
{
    struct tg_bytes decoded = {0};
    for (size_t i = 0; i < spools->readers.count; i++) {
        const struct tg_spool_reader *reader = spools->readers.items[i];
        struct saved_reader head = {.seen = reader->seen, .has_ended = !reader->decoder};
        memcpy(head.name, reader->name, sizeof head.name);
        tg_bytes_append(out, &head, sizeof head);
        TG_SAVE_ARRAY(out, reader->active);
        decoded.count = 0;
        if (reader->decoder)
            tg_decoder_save(reader->decoder, &decoded);
        TG_SAVE_ARRAY(out, decoded);
    }
    free(decoded.items);
}

void tg_spools_restore(struct tg_spools *spools, struct tg_unread *saved)
{
    for (struct saved_reader head; tg_read_bytes(saved, &head, sizeof head);) {
        if (head.has_ended)
            unlink(tg_control_file(spools->packer->control, head.name).text);
        struct tg_spool_reader *reader = open_reader(spools, head.name), restored;
        struct tg_bytes decoded;
        TG_RESTORE_ARRAY(saved, restored.active);
        TG_RESTORE_ARRAY(saved, decoded);
        if (reader) {
            reader->active = restored.active;
            reader->seen = head.seen;
            tg_decoder_restore(reader->decoder, decoded.items, decoded.count);
        } else {
            free(restored.active.items);
        }
        free(decoded.items);
    }
}
