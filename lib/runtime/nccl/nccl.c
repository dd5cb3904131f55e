#include "runtime/nccl/nccl.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/nccl/communicators.h"
#include "runtime/nccl/kernels.h"

#define FIRST_SCHEMA 0x1000000

/* An operation's payload is its communicator (since NCCL 2.25), its bytes, and then these 32-bit fields. */
static const struct layout {
    uint8_t schema, kind;
    uint16_t call;
    bool has_reduction;
    const char *peer; /* the field's name, if there is one */
} layouts[] = {
    {4, TG_ALL_GATHER, TG_CALL_ncclAllGather, false, NULL},
    {5, TG_ALL_REDUCE, TG_CALL_ncclAllReduce, true, NULL},
    {6, TG_BROADCAST, TG_CALL_ncclBroadcast, false, "root"},
    {7, TG_REDUCE_SCATTER, TG_CALL_ncclReduceScatter, true, NULL},
    {8, TG_REDUCE, TG_CALL_ncclReduce, true, "root"},
    {9, TG_SEND, TG_CALL_ncclSend, false, "peer"},
    {10, TG_RECEIVE, TG_CALL_ncclRecv, false, "peer"},
    {16, TG_ALL_TO_ALL, TG_CALL_ncclAlltoAll, false, NULL},
    {17, TG_GATHER, TG_CALL_ncclGather, false, "root"},
    {18, TG_SCATTER, TG_CALL_ncclScatter, false, "root"},
};

/* Split and shrink are left out: their size and rank are the parent's. */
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
    int depth, group_depth;
    struct tg_nccl_submission group; /* the operations so far */
    uint64_t submitted;              /* by the open call at `submitted_depth`, or 0 */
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
    for (size_t i = 0; i < TG_COUNT(layouts); i++)
        layout = payload->schema == (uint64_t)FIRST_SCHEMA + layouts[i].schema ? &layouts[i] : layout;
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

/* Returns the operation's sequence number. */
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
    bool is_refused = call->bytes < 0 || (call->layout->peer && call->peer < 0) ||
                      (call->names_communicator && call->communicator == 0);
    if (is_refused)
        return TG_NONE;
    int size = 0;
    if (call->names_communicator) {
        spooled.operation.peer = call->peer;
        spooled.communicator = call->communicator;
        thread.group.unclear |= !tg_nccl_number(&spooled, call->layout->call, &size);
    }
    /* NCCL launches no kernel of its own for these. */
    bool is_trivial = !is_message && (size == 1 || call->bytes == 0);
    if (is_trivial)
        return spooled.operation.sequence;
    if (tg_window_step() && TG_TRY_RESERVE(thread.group.operations, thread.group.operations.count + 1))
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
    thread.depth -= thread.depth > 0;
}
