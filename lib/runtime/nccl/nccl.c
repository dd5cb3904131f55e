#include "runtime/nccl/nccl.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/nccl/communicators.h"
#include "runtime/nccl/kernels.h"
#include "runtime/nccl/unreported.h"

/* A schema id says how a payload is laid out. NCCL numbers its schemas from here. */
#define FIRST_SCHEMA 0x1000000

/* An operation's payload holds its communicator (since NCCL 2.25) and its bytes. The peer and the
 * reduction follow in 32 bits each, if the call has them. NCCL 2.32 gives each collective a second form, such
 * as ncclAllReduceConfig, which has the same payload under a schema of its own. */
static const struct layout {
    uint8_t schemas[2], kind;
    uint16_t call;
    bool has_reduction;
    const char *peer; /* It is "peer" or "root", or NULL if the call has neither. */
} layouts[] = {
    {{4, 28}, TG_ALL_GATHER, TG_CALL_ncclAllGather, false, NULL},
    {{5, 25}, TG_ALL_REDUCE, TG_CALL_ncclAllReduce, true, NULL},
    {{6, 26}, TG_BROADCAST, TG_CALL_ncclBroadcast, false, "root"},
    {{7, 29}, TG_REDUCE_SCATTER, TG_CALL_ncclReduceScatter, true, NULL},
    {{8, 27}, TG_REDUCE, TG_CALL_ncclReduce, true, "root"},
    {{9, 9}, TG_SEND, TG_CALL_ncclSend, false, "peer"},
    {{10, 10}, TG_RECEIVE, TG_CALL_ncclRecv, false, "peer"},
    {{16, 30}, TG_ALL_TO_ALL, TG_CALL_ncclAlltoAll, false, NULL},
    {{17, 31}, TG_GATHER, TG_CALL_ncclGather, false, "root"},
    {{18, 32}, TG_SCATTER, TG_CALL_ncclScatter, false, "root"},
};

/* These schemas describe a new communicator. Those of split and shrink are left out, because they give the
 * size and the rank in the parent. */
enum {
    SCHEMA_INIT_RANK = 0,
    SCHEMA_INIT_ALL = 1,
    SCHEMA_INIT_CONFIG = 11,
    SCHEMA_INIT_SCALABLE = 12,
};

struct call {
    const struct layout *layout;
    bool names_communicator;
    uint64_t communicator;
    int64_t bytes;
    int32_t peer, reduction;
};

static _Thread_local struct {
    int depth, group_depth;          /* They count the open calls and the open groups. */
    struct tg_nccl_submission group; /* It holds the operations of the open group. */
    uint64_t submitted; /* The open call at `submitted_depth` made this submission. It is 0 for none. */
    int submitted_depth;
    char communicator[sizeof "0123456789abcdef"];
} thread;

static const char *take(const char *data, void *field, size_t size)
{
    memcpy(field, data, size);
    return data + size;
}

static bool read_call(const struct tg_payload *payload, struct call *call)
{
    const struct layout *layout = NULL;
    uint64_t schema = payload->schema - FIRST_SCHEMA;
    for (size_t i = 0; i < TG_COUNT(layouts); i++)
        layout = schema == layouts[i].schemas[0] || schema == layouts[i].schemas[1] ? &layouts[i] : layout;
    if (!layout || !payload->data)
        return false;
    size_t old_size = layout->peer || layout->has_reduction ? 16 : 8;
    if (payload->size != old_size && payload->size < old_size + 8)
        return false;

    *call = (struct call){layout, payload->size > old_size, .peer = TG_NONE};
    const char *next = payload->data;
    if (call->names_communicator)
        next = take(next, &call->communicator, sizeof call->communicator);
    next = take(next, &call->bytes, sizeof call->bytes);
    if (layout->peer)
        next = take(next, &call->peer, sizeof call->peer);
    if (layout->has_reduction)
        take(next, &call->reduction, sizeof call->reduction);
    return true;
}

static uint8_t describe(const struct call *call, int64_t sequence, struct tg_new_arg *args)
{
    static const char *const reductions[] = {"sum", "prod", "max", "min", "avg"};
    uint8_t count = 0;
    args[count++] = (struct tg_new_arg){"bytes", TG_ARG_UNSIGNED, call->bytes};
    if (call->names_communicator) {
        snprintf(thread.communicator, sizeof thread.communicator, "%016" PRIx64, call->communicator);
        args[count++] = (struct tg_new_arg){"communicator", TG_ARG_TEXT, .text = thread.communicator};
    }
    if (sequence != TG_NONE)
        args[count++] = (struct tg_new_arg){"sequence", TG_ARG_INTEGER, sequence};
    if (call->layout->peer)
        args[count++] = (struct tg_new_arg){call->layout->peer, TG_ARG_INTEGER, call->peer};
    if (call->layout->has_reduction)
        args[count++] = (struct tg_new_arg){
            "reduction", TG_ARG_TEXT,
            .text = (size_t)call->reduction < TG_COUNT(reductions) ? reductions[call->reduction] : "custom"};
    return count;
}

/* Numbers the call's operation and keeps it for its kernel. Returns its sequence number, or TG_NONE. */
static int64_t add_to_group(const struct call *call)
{
    struct tg_spooled_operation spooled = {
        .operation = {.bytes = call->bytes,
                      .sequence = TG_NONE,
                      .peer = TG_NONE,
                      .tag = TG_NONE,
                      .kind = call->layout->kind,
                      .phase = TG_BLOCKING},
        .members.library = TG_LIBRARY_UNKNOWN,
    };
    bool is_message = tg_operation_class(call->layout->kind) == TG_CLASS_MESSAGE;
    /* NCCL refuses a call with such arguments, so it must not be counted. */
    bool is_refused = call->bytes < 0 || (call->layout->peer && call->peer < 0) ||
                      (call->names_communicator && call->communicator == 0);
    if (is_refused)
        return TG_NONE;
    int size = 0;
    if (call->names_communicator) {
        spooled.operation.peer = call->peer;
        spooled.communicator = call->communicator;
        if (!tg_nccl_number(&spooled, call->layout->call, &size))
            thread.group.unclear = true;
    }
    /* NCCL launches no kernel for a collective that has one member or no data. */
    bool is_trivial = !is_message && (size == 1 || call->bytes == 0);
    if (is_trivial)
        return spooled.operation.sequence;
    tg_nccl_account_call(spooled.communicator, call->layout->kind);
    bool is_wanted = tg_gpu_window_step() || tg_open_captures > 0;
    if (is_wanted && TG_TRY_RESERVE(thread.group.operations, thread.group.operations.count + 1))
        thread.group.operations.items[thread.group.operations.count++] = spooled;
    else
        thread.group.unclear = true;
    return spooled.operation.sequence;
}

static void end_group(bool launches)
{
    if (launches && thread.group.operations.count > 0) {
        thread.submitted = tg_nccl_submit(thread.group);
        thread.submitted_depth = thread.depth;
    } else {
        free(thread.group.operations.items);
    }
    thread.group = (struct tg_nccl_submission){0};
}

uint8_t tg_nccl_enter(const char *function, struct tg_payloads payloads, struct tg_new_arg *args)
{
    thread.depth++;
    struct call call;
    if (payloads.items && payloads.count > 0 && read_call(payloads.items, &call)) {
        int64_t sequence = add_to_group(&call);
        if (thread.group_depth == 0)
            end_group(true);
        return tg_window_step() ? describe(&call, sequence, args) : 0;
    }
    bool launches = strcmp(function, "ncclGroupEnd") == 0;
    if (strcmp(function, "ncclGroupStart") == 0)
        thread.group_depth++;
    else if ((launches || strcmp(function, "ncclGroupSimulateEnd") == 0) && thread.group_depth > 0 &&
             --thread.group_depth == 0)
        end_group(launches);
    return 0;
}

static void learn_communicator(const struct tg_payload *payload)
{
    struct {
        uint64_t id;
        int32_t size, comm_rank;
    } created;
    if (!payload->data || payload->size < sizeof created)
        return;
    memcpy(&created, payload->data, sizeof created);
    uint64_t schema = payload->schema - FIRST_SCHEMA;
    if (schema == SCHEMA_INIT_RANK || schema == SCHEMA_INIT_CONFIG || schema == SCHEMA_INIT_SCALABLE)
        tg_nccl_add_member(created.id, created.size, created.comm_rank);
    /* ncclCommInitAll makes this process every member. Adding two is enough to note that. */
    for (int comm_rank = 0; schema == SCHEMA_INIT_ALL && comm_rank < TG_MIN(created.size, 2); comm_rank++)
        tg_nccl_add_member(created.id, created.size, comm_rank);
}

void tg_nccl_leave(struct tg_payloads payloads)
{
    if (payloads.items && payloads.count > 0)
        learn_communicator(payloads.items);
    if (thread.submitted && thread.submitted_depth == thread.depth) {
        tg_nccl_returned(thread.submitted);
        thread.submitted = 0;
    }
    if (thread.depth > 0)
        thread.depth--;
}
