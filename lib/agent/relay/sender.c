#include "agent/relay/sender.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/recovery/parts.h"
#include "agent/relay/folder.h"
#include "core/log.h"
#include "store/lock.h"

#define LONGEST_PAUSE (400 * TG_MILLISECOND)

/* An open window's packets wait for its end, unless they are this large. */
#define LARGEST_BACKLOG (UINT64_C(8) << 20)

/* So many deliveries may follow each other at once, such as a window and the profile's end. */
enum {
    BURST = 3
};

/* Returns the first trace that has packets to deliver, or else the present one. */
static const struct tg_agent_trace *trace_in_turn(struct tg_control *control,
                                                  const struct tg_agent_traces *traces)
{
    for (const struct tg_agent_trace *trace = traces->items; trace < &TG_LAST(*traces); trace++) {
        if (trace->discarded)
            control->agent.outbox_relayed = TG_MAX(control->agent.outbox_relayed, trace->end);
        if (control->agent.outbox_relayed < trace->end)
            return trace;
    }
    return &TG_LAST(*traces);
}

/* This number changes whenever the outbox has come to a point that readers wait for. */
static int64_t milestone_of(const struct tg_packer *packer)
{
    const struct tg_packer_progress *progress = &packer->progress;
    uint64_t hash = tg_hash_mix(progress->trace_id, (uint64_t)packer->control->agent.packed_windows);
    hash = tg_hash_mix(hash, (uint64_t)progress->current_window);
    hash = tg_hash_mix(hash, (uint64_t)packer->summary_batches);
    return (int64_t)tg_hash_mix(hash, progress->ends_with_final ? (uint64_t)progress->packet_count : 0);
}

/* What one look at the folder has found. */
struct view {
    struct tg_path path;
    int folder;
    struct tg_receipts_head head;
    struct tg_receipt receipt;
    uint64_t inode;
};

/* Returns whether rank 0 takes this rank's packets. The caller closes the view's folder. */
static bool look(const struct tg_control *control, const struct tg_agent_trace *trace, struct view *view)
{
    struct tg_path path = tg_path_format("%s", trace->path);
    view->folder = -1;
    if (tg_agent_has_joined(control, trace) &&
        !tg_parts_find_by_inode(trace->path, control->agent.joined_inode, &path))
        return false;
    struct stat status;
    if (stat(path.text, &status) != 0)
        return false;
    view->inode = status.st_ino;
    view->path = tg_relay_folder(path.text, trace->launch.job);
    view->folder = tg_open_shared_folder(view->path.text, status.st_uid);
    if (!tg_relay_read_receipt(view->folder, trace->launch.rank, &view->head, &view->receipt) ||
        view->head.job != trace->launch.job || view->head.world_size != trace->launch.world_size)
        return false;
    return view->receipt.started == control->setup.started ||
           (view->receipt.started == 0 && tg_job_is_writing(path.text));
}

static void follow_receipt(struct tg_sender *sender, struct tg_control *control,
                           const struct tg_agent_trace *trace, const struct view *view)
{
    if (view->receipt.started == control->setup.started) {
        control->agent.joined_inode = view->inode;
        control->agent.joined_trace_id = trace->launch.job;
    }
    if (sender->part.text[0] && view->receipt.packets >= sender->packets &&
        view->receipt.flushes >= sender->flushes) {
        control->agent.outbox_relayed = sender->end;
        sender->part.text[0] = '\0';
        sender->pause = 0;
    }
    if (trace->end == UINT64_MAX)
        control->gather.flush_committed =
            TG_MAX(control->gather.flush_committed, TG_MIN(view->head.flushes, sender->flushes));
}

/* The folder moves with the trace when another job takes the trace's name. */
static void follow_folder(struct tg_path *file, const struct view *view)
{
    if (file->text[0])
        *file = tg_path_format("%s/%s", view->path.text, basename(file->text));
}

static void take_back(struct tg_path *file)
{
    /* Rank 0 cannot remove the folder while a file is being written, so the last to leave does. */
    if (file->text[0] && unlink(file->text) == 0)
        rmdir(tg_path_folder(file->text).text);
    file->text[0] = '\0';
}

/* Rank 0 may end as soon as the flush is committed. The sign makes it keep the receipts for this rank. */
static void leave_sign(struct tg_sender *sender, const struct view *view, int rank, int64_t flushes)
{
    take_back(&sender->sign);
    struct tg_path name = tg_relay_sign_name(rank, flushes);
    int file =
        openat(view->folder, name.text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    close(file);
    sender->sign = tg_path_format("%s/%s", view->path.text, name.text);
}

static void deliver(struct tg_sender *sender, const struct tg_packer *packer,
                    const struct tg_agent_trace *trace, const struct view *view)
{
    struct tg_control *control = packer->control;
    bool is_present = trace->end == UINT64_MAX;
    struct tg_part part = {.outbox = packer->outbox,
                           .first = control->agent.outbox_relayed,
                           .end = is_present ? control->agent.outbox_size : trace->end,
                           .heartbeat = &control->agent.heartbeat};
    int64_t flushes = is_present ? control->agent.flush_packed : sender->flushes;
    int64_t interval = tg_relay_interval(control->launch.world_size);
    sender->credit_at = TG_MAX(sender->credit_at, tg_now() - (BURST - 1) * interval) + interval;
    if (flushes > sender->flushes && tg_is_flushing(control))
        leave_sign(sender, view, trace->launch.rank, flushes);
    struct tg_path name = tg_relay_part_name(trace->launch.rank, flushes);
    if (!tg_parts_write(view->folder, name.text, &part)) {
        /* ENOENT means that rank 0 has just ended. */
        if (errno != ENOENT && !sender->has_complained)
            tg_log("cannot write in %s: %s; this rank keeps its events while that lasts", view->path.text,
                   strerror(errno));
        sender->has_complained |= errno != ENOENT;
        control->agent.relay_is_closed = true;
        return;
    }
    sender->part = tg_path_format("%s/%s", view->path.text, name.text);
    sender->end = part.end;
    sender->packets = tg_packet_count_after(packer->outbox, part.first, part.end);
    sender->flushes = flushes;
    sender->milestone = is_present ? milestone_of(packer) : 0;
    sender->pause = 0;
}

static bool has_delivery(const struct tg_sender *sender, const struct tg_packer *packer)
{
    const struct tg_control *control = packer->control;
    uint64_t backlog = control->agent.outbox_size - control->agent.outbox_relayed;
    return control->agent.flush_packed != sender->flushes || backlog >= LARGEST_BACKLOG ||
           (backlog > 0 && milestone_of(packer) != sender->milestone);
}

/* Somebody may have removed the part. Sending its packets twice does no harm. */
static void forget_if_lost(struct tg_sender *sender, const struct view *view)
{
    if (sender->part.text[0] && sender->pause >= LONGEST_PAUSE &&
        faccessat(view->folder, basename(sender->part.text), F_OK, 0) != 0) {
        sender->part.text[0] = '\0';
        sender->milestone = sender->flushes = 0;
    }
}

/* A monitored rank soon has its next delivery, and reads the receipt then. */
static bool has_business(const struct tg_sender *sender, const struct tg_packer *packer)
{
    bool awaits_receipt = sender->part.text[0] && !tg_is_monitored(packer->control);
    return awaits_receipt || sender->sign.text[0] || tg_is_flushing(packer->control) ||
           has_delivery(sender, packer);
}

int64_t tg_sender_serve(struct tg_sender *sender, const struct tg_packer *packer,
                        const struct tg_agent_traces *traces)
{
    struct tg_control *control = packer->control;
    const struct tg_agent_trace *trace = trace_in_turn(control, traces);
    int64_t now = tg_now();
    if (sender->began_at == 0 || sender->trace_id != trace->launch.job) {
        tg_sender_stop(sender);
        sender->trace_id = trace->launch.job;
        sender->began_at = now;
        sender->milestone = sender->pause = 0;
    }
    if (!has_business(sender, packer))
        return INT64_MAX;
    if (now < sender->look_at)
        return sender->look_at;

    struct view view;
    bool is_taken = look(control, trace, &view);
    control->agent.relay_is_closed =
        !is_taken && (tg_agent_has_joined(control, trace) || now - sender->began_at > TG_ROOTS_TIME_TO_BEGIN);
    if (is_taken) {
        follow_folder(&sender->part, &view);
        follow_folder(&sender->sign, &view);
        follow_receipt(sender, control, trace, &view);
        forget_if_lost(sender, &view);
    }
    if (!tg_is_flushing(control))
        take_back(&sender->sign);
    bool is_in_turn = trace == trace_in_turn(control, traces);
    if (is_taken && is_in_turn && !sender->part.text[0] && has_delivery(sender, packer) &&
        now >= sender->credit_at)
        deliver(sender, packer, trace, &view);
    if (view.folder >= 0)
        close(view.folder);

    /* A job of any size looks at most 2,000 times a second, and less often while nothing changes. */
    int64_t shortest = TG_MAX(tg_relay_interval(control->launch.world_size) / 5, 10 * TG_MILLISECOND);
    sender->pause = TG_MAX(TG_MIN(sender->pause * 3 / 2, LONGEST_PAUSE), shortest);
    sender->look_at = tg_now() + sender->pause;
    return has_business(sender, packer) ? sender->look_at : INT64_MAX;
}

void tg_sender_stop(struct tg_sender *sender)
{
    take_back(&sender->part);
    take_back(&sender->sign);
}
