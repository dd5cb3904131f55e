#include "agent/receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "core/log.h"
#include "store/parts.h"

/* A job of one rank needs no gather: its outbox is its inbox. */
static bool is_alone(const struct tg_slot *slot)
{
    return slot->launch.world_size == 1 && !slot->settings.defer;
}

static void fail(struct tg_receiver *receiver)
{
    if (receiver->writer)
        tg_writer_close(receiver->writer);
    receiver->writer = NULL;
    tg_slot_fail(receiver->slot);
    receiver->slot->link.writer = TG_WRITER_FAILED;
}

void tg_receiver_open(struct tg_receiver *receiver, struct tg_slot *slot)
{
    *receiver = (struct tg_receiver){.slot = slot};
    struct tg_path inbox = tg_slot_file(slot, is_alone(slot) ? TG_FILE_OUTBOX : TG_FILE_INBOX);
    struct tg_trace_header header = {
        .world_size = slot->launch.world_size,
        .job = slot->launch.job,
        .max_drift_ppm = slot->settings.max_drift_ppm,
        .max_wander_ppm = slot->settings.max_wander_ppm,
        .continuous = slot->settings.capture == TG_CAPTURE_WHOLE_RUN,
        .command = slot->command,
        .settings = slot->settings.description,
    };
    receiver->inbox = open(inbox.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (receiver->inbox < 0)
        tg_log("cannot write in %s: %s", slot->folder.text, strerror(errno));
    else
        receiver->writer = tg_writer_create(slot->settings.output, &header,
                                            tg_parts_are_new(slot->settings.output, &slot->launch));
    if (!receiver->writer)
        fail(receiver);
}

static bool append_up_to(struct tg_receiver *receiver, uint64_t end)
{
    enum tg_packet_result result;
    while ((result = tg_packet_read(receiver->inbox, receiver->consumed, end, &receiver->packet)) ==
           TG_PACKET_READ) {
        if (!tg_writer_append(receiver->writer, &receiver->packet))
            return false;
        receiver->consumed += receiver->packet.count;
        receiver->slot->pulse++;
    }
    return result == TG_PACKET_PARTIAL || tg_fail("a damaged packet arrived, so the gather stops");
}

void tg_receiver_store(struct tg_receiver *receiver)
{
    if (!receiver->writer)
        return;
    struct tg_gather_link *link = &receiver->slot->link;
    bool alone = is_alone(receiver->slot);
    if (!append_up_to(receiver, alone ? link->outbox_size : link->inbox_size) ||
        !tg_writer_commit(receiver->writer)) {
        fail(receiver);
        return;
    }
    if (link->inbox_committed != receiver->consumed) {
        link->inbox_committed = receiver->consumed;
        tg_discard_before(receiver->inbox, receiver->consumed);
    }
    if (alone) {
        link->outbox_committed = receiver->consumed;
        link->flush_committed = link->flush_packed;
    }
}

void tg_receiver_close(struct tg_receiver *receiver)
{
    tg_receiver_store(receiver);
    if (!receiver->writer)
        return;
    bool closed = tg_writer_close(receiver->writer);
    receiver->writer = NULL;
    if (closed)
        receiver->slot->link.writer = TG_WRITER_CLOSED;
    else
        fail(receiver);
}
