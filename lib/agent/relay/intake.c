#include "agent/relay/intake.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/recovery/parts.h"
#include "agent/relay/folder.h"
#include "analysis/hang/exchange.h"
#include "core/clock.h"
#include "core/map.h"

/* A rank that has ended leaves its last packets in the parts folder, where `merge` would look for them. */
enum source {
    RELAYED,
    LAST_PARTS,
    SOURCE_COUNT,
};

struct taken_part {
    enum source source;
    int rank;
    int64_t flushes;
};

struct tg_intake {
    struct tg_control *control;
    struct tg_writer *writer;
    struct tg_path path;
    uint64_t id, inode;
    int64_t *flushes; /* by rank */
    int64_t flushes_of_all;
    TG_ARRAY(struct taken_part) taken;
    struct tg_map refused; /* The keys are the inodes of last parts that are left for `merge` to report. */
    bool owes_receipts;
};

struct tg_path tg_intake_trace(const struct tg_intake *intake)
{
    struct tg_path found;
    return tg_parts_find_by_inode(intake->path.text, intake->inode, &found) ? found : intake->path;
}

static struct tg_path folder_of(const struct tg_intake *intake, enum source source)
{
    struct tg_path trace = tg_intake_trace(intake);
    return source == RELAYED ? tg_relay_folder(trace.text, intake->id)
                             : tg_parts_folder(trace.text, intake->id);
}

struct tg_intake *tg_intake_open(struct tg_control *control, const char *path, uint64_t id,
                                 struct tg_writer *writer)
{
    struct tg_intake *intake = tg_allocate(1, sizeof *intake);
    *intake = (struct tg_intake){.control = control,
                                 .writer = writer,
                                 .path = tg_path_format("%s", path),
                                 .id = id,
                                 .inode = tg_writer_inode(writer),
                                 .owes_receipts = true};
    intake->flushes = tg_allocate((size_t)control->launch.world_size, sizeof *intake->flushes);
    /* A folder that is there already is that of a killed job whose trace was deleted. */
    tg_remove_folder(folder_of(intake, RELAYED).text);
    return intake;
}

/* Returns false if the part holds a packet that does not belong to the trace. */
static bool append_part(struct tg_intake *intake, int file, uint64_t size)
{
    struct tg_bytes packet = {0};
    uint64_t offset = 0;
    while (offset < size && tg_packet_read(file, offset, size, &packet) == TG_PACKET_READ &&
           tg_writer_can_append(intake->writer, &packet) && tg_writer_append(intake->writer, &packet)) {
        offset += packet.count;
        intake->control->agent.heartbeat++;
    }
    free(packet.items);
    return offset == size;
}

static void take_part(struct tg_intake *intake, int folder, const char *name, struct taken_part part)
{
    struct stat status;
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0)
        return;
    if (fstat(file, &status) == 0 && !tg_map_find(&intake->refused, status.st_ino)) {
        if (append_part(intake, file, (uint64_t)status.st_size))
            TG_APPEND(intake->taken, part);
        else if (part.source == RELAYED)
            unlinkat(folder, name, 0); /* Its rank has a copy, which takes the fallback. */
        else
            tg_map_add(&intake->refused, status.st_ino);
    }
    close(file);
}

static int open_folder(const struct tg_intake *intake, enum source source)
{
    struct stat status = {0};
    struct tg_path path = folder_of(intake, source);
    stat(tg_intake_trace(intake).text, &status);
    return tg_open_shared_folder(path.text, status.st_uid);
}

static void take_from(struct tg_intake *intake, enum source source)
{
    int folder = open_folder(intake, source);
    intake->owes_receipts |= folder < 0 && source == RELAYED;
    if (folder < 0)
        return;
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, tg_is_part, NULL);
    for (int i = 0; i < count; i++) {
        struct taken_part part = {source};
        if (tg_relay_parse_name(entries[i]->d_name, intake->control->launch.world_size, &part.rank,
                                &part.flushes))
            take_part(intake, folder, entries[i]->d_name, part);
        free(entries[i]);
    }
    free(entries);
    close(folder);
}

void tg_intake_take(struct tg_intake *intake)
{
    take_from(intake, RELAYED);
    /* While proxies may wait for each other, the parts folder is their sign to stop. */
    const struct tg_control *control = intake->control;
    if (!control->launch.offers_mpi || control->states.rendezvous == TG_RENDEZVOUS_SOME_ABSENT)
        take_from(intake, LAST_PARTS);
}

static void remove_taken_parts(struct tg_intake *intake)
{
    int folders[SOURCE_COUNT] = {open_folder(intake, RELAYED), open_folder(intake, LAST_PARTS)};
    bool took_last_part = false;
    for (size_t i = 0; i < intake->taken.count; i++) {
        struct taken_part part = intake->taken.items[i];
        struct tg_path name =
            part.source == RELAYED ? tg_relay_part_name(part.rank, part.flushes) : tg_part_name(part.rank);
        unlinkat(folders[part.source], name.text, 0);
        intake->flushes[part.rank] = TG_MAX(intake->flushes[part.rank], part.flushes);
        took_last_part |= part.source == LAST_PARTS;
        intake->control->agent.heartbeat++;
    }
    if (took_last_part) {
        unlinkat(folders[LAST_PARTS], TG_ORPHANS_HEADER, 0);
        rmdir(folder_of(intake, LAST_PARTS).text);
    }
    for (enum source source = 0; source < SOURCE_COUNT; source++)
        if (folders[source] >= 0)
            close(folders[source]);
    intake->taken.count = 0;
}

static bool write_receipts(const struct tg_intake *intake)
{
    struct tg_receipts_head head = {intake->id, intake->control->launch.world_size, intake->flushes_of_all};
    struct tg_bytes bytes = {0};
    tg_bytes_append(&bytes, &head, sizeof head);
    const struct tg_stored_rank *ranks = tg_writer_ranks(intake->writer);
    for (int rank = 0; rank < head.world_size; rank++)
        tg_bytes_append(
            &bytes, &(struct tg_receipt){ranks[rank].started, ranks[rank].next_number, intake->flushes[rank]},
            sizeof(struct tg_receipt));
    /* A folder that the user has deleted with the trace stays deleted. */
    int folder = access(tg_intake_trace(intake).text, F_OK) == 0
                     ? tg_make_own_folder(folder_of(intake, RELAYED).text)
                     : -1;
    bool written = folder >= 0 && tg_exchange_write(folder, TG_RECEIPTS, bytes.items, bytes.count);
    if (folder >= 0)
        close(folder);
    free(bytes.items);
    return written;
}

int64_t tg_intake_acknowledge(struct tg_intake *intake, int64_t own_flushes)
{
    intake->owes_receipts |= intake->taken.count > 0;
    if (intake->taken.count > 0)
        remove_taken_parts(intake);
    int64_t of_all = own_flushes;
    for (int rank = 1; rank < intake->control->launch.world_size; rank++)
        of_all = TG_MIN(of_all, intake->flushes[rank]);
    intake->owes_receipts |= of_all != intake->flushes_of_all;
    intake->flushes_of_all = of_all;
    if (intake->owes_receipts && write_receipts(intake))
        intake->owes_receipts = false;
    return of_all;
}

/* A rank that found the receipts gone would have to say that its flush was not committed. */
static void await_readers(const struct tg_intake *intake, const char *folder)
{
    struct tg_control *control = intake->control;
    for (struct tg_stall stall = {0}; control->states.job != TG_JOB_FAILED &&
                                      tg_relay_is_awaited(folder, intake->flushes_of_all) &&
                                      tg_stalled_for(&stall, 0) < control->settings.timeout;) {
        control->agent.heartbeat++;
        tg_sleep(10 * TG_MILLISECOND);
    }
}

void tg_intake_close(struct tg_intake *intake)
{
    if (!intake)
        return;
    struct tg_path folder = folder_of(intake, RELAYED);
    await_readers(intake, folder.text);
    tg_remove_folder(folder.text);
    free(intake->flushes);
    free(intake->taken.items);
    tg_map_free(&intake->refused);
    free(intake);
}
