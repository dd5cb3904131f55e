#include "agent/spools.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/decoder.h"
#include "core/clock.h"

struct live_block {
    uint32_t number, read;
};

struct tg_spool_reader {
    char name[32];
    struct tg_spool_header *header;
    uint32_t block_count;
    uint64_t seen;                    /* entries of the ring of taken blocks */
    TG_ARRAY(struct live_block) live; /* in the order taken, which is each thread's own order */
    TG_ARRAY(uint32_t) finished;
    struct tg_decoder *decoder;
    int64_t ended_at; /* 0 while the process lives */
};

static void open_reader(struct tg_spools *spools, const char *name)
{
    for (size_t i = 0; i < spools->readers.count; i++)
        if (strcmp(spools->readers.items[i]->name, name) == 0)
            return;
    struct tg_spool_header header;
    void *mapping = MAP_FAILED;
    int file = open(tg_slot_file(spools->packer->slot, name).text, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return;
    if (tg_read_at(file, &header, sizeof header, 0) && header.block_count > 0)
        mapping = mmap(NULL, tg_spool_block_offset(header.block_count, header.block_count),
                       PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapping == MAP_FAILED)
        return;
    struct tg_spool_reader *reader = tg_allocate(1, sizeof *reader);
    tg_copy_text(reader->name, sizeof reader->name, name);
    reader->header = mapping;
    reader->block_count = header.block_count;
    reader->decoder = tg_decoder_create(spools->packer, header.process);
    TG_APPEND(spools->readers, reader);
    spools->found++;
}

static void find_new(struct tg_spools *spools)
{
    const struct tg_slot *slot = spools->packer->slot;
    DIR *folder = spools->found < slot->spool_count ? opendir(slot->folder.text) : NULL;
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t number;
        if (strncmp(entry->d_name, TG_FILE_SPOOL, strlen(TG_FILE_SPOOL)) == 0 &&
            tg_parse_number(entry->d_name + strlen(TG_FILE_SPOOL), UINT32_MAX, &number))
            open_reader(spools, entry->d_name);
    }
    if (folder)
        closedir(folder);
}

bool tg_spools_survey(struct tg_spools *spools)
{
    find_new(spools);
    bool drain = false;
    for (size_t i = 0; i < spools->readers.count; i++) {
        struct tg_spool_reader *reader = spools->readers.items[i];
        if (!reader->ended_at && !tg_is_locked(tg_slot_file(spools->packer->slot, reader->name).text))
            reader->ended_at = tg_now();
        drain |= reader->ended_at ||
                 reader->header->taken_count - reader->seen >= tg_spool_drain_blocks(reader->block_count);
    }
    return drain;
}

/* A block is given back only when its events are in the outbox. */
static void give_back(struct tg_packer *packer, struct tg_spool_reader *reader)
{
    tg_packer_ship(packer, false);
    struct tg_spool_header *header = reader->header;
    for (size_t i = 0; i < reader->finished.count; i++) {
        header->rings[reader->block_count + header->freed_count % reader->block_count] =
            reader->finished.items[i];
        header->freed_count++;
    }
    reader->finished.count = 0;
}

static void read_blocks(struct tg_packer *packer, struct tg_spool_reader *reader)
{
    uint64_t taken = reader->header->taken_count;
    for (; reader->seen < taken && reader->live.count < reader->block_count; reader->seen++) {
        uint32_t number = reader->header->rings[reader->seen % reader->block_count];
        TG_APPEND(reader->live, (struct live_block){number % reader->block_count, 0});
    }
    size_t kept = 0;
    for (size_t i = 0; i < reader->live.count; i++) {
        struct live_block live = reader->live.items[i];
        const struct tg_block *block = tg_spool_block(reader->header, reader->block_count, live.number);
        /* The state first: a sealed block's length is final. */
        uint32_t state = block->state;
        uint32_t used = block->used;
        tg_decoder_feed(reader->decoder, block, live.read, used);
        if (state == TG_BLOCK_THREAD_ENDED)
            tg_decoder_end_thread(reader->decoder, block->writer);
        if (state == TG_BLOCK_OPEN)
            reader->live.items[kept++] = (struct live_block){live.number, used};
        else if (TG_APPEND(reader->finished, live.number) >=
                 2 * (size_t)tg_spool_drain_blocks(reader->block_count))
            give_back(packer, reader);
    }
    reader->live.count = kept;
}

static void close_reader(const struct tg_slot *slot, struct tg_spool_reader *reader)
{
    munmap(reader->header, tg_spool_block_offset(reader->block_count, reader->block_count));
    unlink(tg_slot_file(slot, reader->name).text);
    free(reader->live.items);
    free(reader->finished.items);
    free(reader);
}

void tg_spools_drain(struct tg_spools *spools, int64_t closed_windows, int64_t stopped_at)
{
    for (size_t i = 0; i < spools->readers.count; i++) {
        struct tg_spool_reader *reader = spools->readers.items[i];
        read_blocks(spools->packer, reader);
        tg_decoder_settle(reader->decoder, closed_windows, stopped_at);
        if (reader->ended_at)
            tg_decoder_destroy(reader->decoder, reader->ended_at);
    }
    size_t kept = 0;
    for (size_t i = 0; i < spools->readers.count; i++) {
        struct tg_spool_reader *reader = spools->readers.items[i];
        give_back(spools->packer, reader);
        if (reader->ended_at)
            close_reader(spools->packer->slot, reader);
        else
            spools->readers.items[kept++] = reader;
    }
    spools->readers.count = kept;
}
