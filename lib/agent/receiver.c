#include "agent/receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/live.h"
#include "agent/packer.h"
#include "agent/recovery/manifest.h"
#include "agent/recovery/parts.h"
#include "core/clock.h"
#include "core/log.h"
#include "store/lock.h"

#define SUPERSEDED_WRITERS_TIME (5 * TG_SECOND)

/* A job of one rank needs no gather: its outbox is its inbox. */
static bool is_alone(const struct tg_control *control)
{
    return tg_control_delivery(control).route == TG_ROUTE_DIRECT;
}

static bool is_open(const struct tg_receiver *receiver)
{
    return receiver->control && receiver->control->states.writer == TG_WRITER_OPEN;
}

static void stop_relay(struct tg_received_trace *trace)
{
    if (!trace->monitor)
        tg_clock_keeper_stop(&trace->clock_keeper);
    tg_intake_close(trace->intake);
    trace->intake = NULL;
}

static void stop_monitor(struct tg_received_trace *trace)
{
    if (trace->monitor)
        tg_monitor_close(trace->monitor);
    trace->monitor = NULL;
}

static bool close_trace(struct tg_received_trace *trace)
{
    stop_monitor(trace);
    stop_relay(trace);
    bool closed = !trace->writer || tg_writer_close(trace->writer);
    trace->writer = NULL;
    return closed;
}

static bool close_traces(struct tg_receiver *receiver)
{
    bool closed = true;
    for (size_t i = 0; i < receiver->traces.count; i++)
        if (!close_trace(&receiver->traces.items[i]))
            closed = false;
    return closed;
}

static void fail(struct tg_receiver *receiver)
{
    close_traces(receiver);
    receiver->control->agent.relay_is_closed = true;
    tg_states_fail_writer(&receiver->control->states);
}

/* With no trace to add them to, events are not worth recording. */
static void fail_without_trace(struct tg_receiver *receiver)
{
    tg_control_fail(receiver->control);
    fail(receiver);
}

static bool report_storage(const struct tg_control *control)
{
    return tg_fail("cannot write in %s: %s", control->setup.folder.text, strerror(errno));
}

static int open_in_control(const struct tg_control *control, const char *name)
{
    return open(tg_control_file(control, name).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

void tg_receiver_open(struct tg_receiver *receiver, struct tg_control *control, int outbox)
{
    *receiver = (struct tg_receiver){
        .control = control,
        .inbox = open_in_control(control, is_alone(control) ? TG_FILE_OUTBOX : TG_FILE_INBOX),
        .outbox = outbox,
        .early = open_in_control(control, TG_FILE_EARLY),
    };
    if (receiver->inbox < 0 || receiver->early < 0) {
        report_storage(control);
        fail_without_trace(receiver);
    }
}

static bool keep_for_later(struct tg_receiver *receiver)
{
    if (!tg_write_at(receiver->early, receiver->packet.items, receiver->packet.count, receiver->early_size))
        return report_storage(receiver->control);
    receiver->early_size += receiver->packet.count;
    return true;
}

static bool append(struct tg_receiver *receiver)
{
    const struct tg_packet_header *header = (const struct tg_packet_header *)receiver->packet.items;
    for (size_t i = receiver->traces.count; i > 0; i--) {
        struct tg_received_trace *trace = &receiver->traces.items[i - 1];
        if (trace->id == header->job)
            return !trace->writer || tg_writer_append(trace->writer, &receiver->packet);
    }
    return keep_for_later(receiver);
}

static bool append_up_to(struct tg_receiver *receiver, int file, uint64_t *offset, uint64_t end)
{
    enum tg_packet_result result;
    while ((result = tg_packet_read(file, *offset, end, &receiver->packet)) == TG_PACKET_READ) {
        if (!append(receiver))
            return false;
        *offset += receiver->packet.count;
        receiver->control->agent.heartbeat++;
    }
    return result == TG_PACKET_PARTIAL || tg_fail("a damaged packet arrived, so the gather stops");
}

/* Packets that are still early are written back to the same file, always behind the reading. */
static bool append_early_packets(struct tg_receiver *receiver)
{
    uint64_t offset = 0, end = receiver->early_size;
    receiver->early_size = 0;
    return append_up_to(receiver, receiver->early, &offset, end);
}

/* A `run` is superseded when its program is a launcher, such as torchrun, whose processes become the ranks
 * (runtime/session.h). Its agent may still have a trace at this path. It may be on another node, and is about
 * to remove it. */
static void await_superseded_writer(struct tg_control *control)
{
    int64_t deadline = tg_now() + SUPERSEDED_WRITERS_TIME;
    for (; tg_job_is_writing(control->settings.output) && tg_now() < deadline; control->agent.heartbeat++)
        tg_sleep(10 * TG_MILLISECOND);
}

struct tg_writer *tg_create_ranks_trace(const struct tg_control *control, const char *path,
                                        const struct tg_launch *launch)
{
    struct tg_path spool_folder = tg_path_folder(control->setup.folder.text);
    char settings[sizeof control->settings.description + sizeof TG_SPOOLED_IN + PATH_MAX];
    snprintf(settings, sizeof settings, "%s" TG_SPOOLED_IN "%s\n", control->settings.description,
             spool_folder.text);
    struct tg_trace_header header = {
        .world_size = launch->world_size,
        .job = launch->job,
        .max_drift_ppm = control->settings.max_drift_ppm,
        .max_wander_ppm = control->settings.max_wander_ppm,
        .continuous = control->capture.is_continuous && !tg_is_monitored(control),
        .command = control->setup.command,
        .settings = settings,
        .step_range = control->settings.step_range,
        .spool_folder = spool_folder.text,
        .revision = control->setup.revision,
        .author = (uint64_t)control->setup.started,
    };
    return tg_writer_create(path, &header, tg_parts_are_new(path, launch));
}

void tg_receiver_begin_trace(struct tg_receiver *receiver, const char *path, const struct tg_launch *launch,
                             const struct tg_keeper *keeper)
{
    if (!is_open(receiver))
        return;
    struct tg_control *control = receiver->control;
    if (control->setup.is_nested && receiver->traces.count == 0)
        await_superseded_writer(control);
    struct tg_writer *writer = tg_create_ranks_trace(control, path, launch);
    TG_APPEND(receiver->traces,
              (struct tg_received_trace){.id = launch->job, .writer = writer, .path = path});
    if (!writer) {
        fail_without_trace(receiver);
        return;
    }
    control->agent.joined_trace_id = launch->job;
    control->agent.joined_inode = tg_writer_inode(writer);
    tg_writer_set_advice(writer,
                         "; the ranks keep their events, for 'tracegather merge' to add once that is cured");
    if (keeper->packer)
        TG_LAST(receiver->traces).monitor = tg_monitor_open(control, keeper, writer);
    if (!append_early_packets(receiver))
        fail(receiver);
}

/* Ranks that have begun a trace have ended the one before. */
static bool is_begun_by_all(const struct tg_received_trace *trace, int world_size)
{
    for (int rank = 0; rank < world_size; rank++)
        if (!trace->writer || tg_writer_ranks(trace->writer)[rank].next_number == 0)
            return false;
    return true;
}

/* Appends what the relay has brought. `own` follows how much of rank 0's outbox has been appended. */
static bool take_relayed(struct tg_receiver *receiver, uint64_t *own)
{
    struct tg_control *control = receiver->control;
    bool relays = tg_control_delivery(control).relays;
    if (relays && !append_up_to(receiver, receiver->outbox, own, control->agent.outbox_size))
        return false;
    for (size_t i = 0; i < receiver->traces.count; i++) {
        struct tg_received_trace *trace = &receiver->traces.items[i];
        if (!relays || !trace->writer)
            stop_relay(trace);
        else if (!trace->intake)
            trace->intake = tg_intake_open(control, trace->path, trace->id, trace->writer);
        if (trace->intake)
            tg_intake_take(trace->intake);
        if (!tg_clock_keeper_collect(&trace->clock_keeper, trace->writer))
            return false;
    }
    return true;
}

static void acknowledge(struct tg_receiver *receiver, struct tg_received_trace *trace)
{
    struct tg_control *control = receiver->control;
    int64_t flushes = tg_intake_acknowledge(trace->intake, control->agent.flush_packed);
    control->gather.flush_committed = TG_MAX(control->gather.flush_committed, flushes);
}

static bool commit(struct tg_receiver *receiver)
{
    int world_size = receiver->control->launch.world_size;
    for (size_t i = 0; i < receiver->traces.count; i++) {
        struct tg_received_trace *trace = &receiver->traces.items[i];
        bool is_over = i + 1 < receiver->traces.count && is_begun_by_all(trace + 1, world_size);
        if (!trace->writer)
            continue;
        if (!tg_writer_commit(trace->writer))
            return false;
        if (trace->intake)
            acknowledge(receiver, trace);
        /* An MPI program's clocks were last measured in MPI_Init, which may be days before a monitor's
         * window. */
        if (trace->intake || trace->monitor)
            tg_clock_keeper_start(&trace->clock_keeper, trace->writer, world_size,
                                  trace->intake ? tg_intake_trace(trace->intake).text : trace->path);
        if (trace->monitor)
            tg_monitor_serve(trace->monitor,
                             tg_clock_keeper_is_behind(&trace->clock_keeper, trace->writer, world_size));
        if (is_over && !close_trace(trace))
            return false;
    }
    return true;
}

static void start_analysis_if_due(const struct tg_control *control, struct tg_received_trace *trace)
{
    if (trace->writer && !trace->analysis && tg_writer_events(trace->writer) > 0)
        trace->analysis = tg_live_start(control);
}

void tg_receiver_store(struct tg_receiver *receiver)
{
    if (!is_open(receiver))
        return;
    struct tg_control *control = receiver->control;
    bool alone = is_alone(receiver->control);
    uint64_t relayed = control->agent.outbox_relayed;
    if (!take_relayed(receiver, &relayed) ||
        !append_up_to(receiver, receiver->inbox, &receiver->consumed,
                      alone ? control->agent.outbox_size : control->gather.inbox_size) ||
        !commit(receiver)) {
        fail(receiver);
        return;
    }
    control->agent.outbox_relayed = relayed;
    if (control->settings.live && receiver->traces.count > 0)
        start_analysis_if_due(control, &TG_LAST(receiver->traces));
    if (control->agent.inbox_committed != receiver->consumed) {
        control->agent.inbox_committed = receiver->consumed;
        tg_discard_before(receiver->inbox, receiver->consumed);
    }
    if (alone) {
        control->gather.outbox_committed = receiver->consumed;
        control->gather.flush_committed = control->agent.flush_packed;
    }
}

void tg_receiver_end_trace(struct tg_receiver *receiver, enum tg_trace_fate fate)
{
    tg_receiver_store(receiver);
    if (is_open(receiver))
        stop_monitor(&TG_LAST(receiver->traces));
    if (!is_open(receiver) || fate == TG_KEEP_TRACE || !TG_LAST(receiver->traces).writer)
        return;
    struct tg_received_trace *trace = &TG_LAST(receiver->traces);
    /* The trace is removed before it is closed, since the close is what the superseding ranks wait for. */
    if (fate == TG_DISCARD_TRACE || (fate == TG_DISCARD_EMPTY_TRACE && tg_writer_events(trace->writer) == 0))
        tg_writer_unlink(trace->writer);
    if (!close_trace(trace))
        fail(receiver);
}

void tg_receiver_close(struct tg_receiver *receiver)
{
    tg_receiver_store(receiver);
    if (!is_open(receiver))
        return;
    if (receiver->early_size > 0)
        tg_log(
            "other ranks recorded a profile that rank 0 never started, and it is lost; start every profile "
            "on every rank");
    if (close_traces(receiver))
        tg_states_close_writer(&receiver->control->states);
    else
        fail(receiver);
}

void tg_receiver_await_verdicts(struct tg_receiver *receiver)
{
    for (size_t i = 0; i < receiver->traces.count; i++)
        if (receiver->traces.items[i].analysis > 0)
            tg_live_finish(receiver->control, receiver->traces.items[i].analysis);
}
