#include "import/nsight/nccl.h"

#include <string.h>

#include "core/keywords.h"
#include "import/groups.h"
#include "import/text.h"
#include "store/schema.h"

/* As a stream's group: the stream serves more than one. */
#define SEVERAL_GROUPS UINT64_MAX

struct tg_nccl_call {
    int64_t communicator, bytes;
    int32_t peer;
    uint8_t kind;
};

/* These calls were handed to NCCL together: one alone, or all of a group. */
struct tg_nccl_submitted {
    size_t first, count;
    bool has_kernel;
};

struct tg_nccl_thread {
    TG_ARRAY(struct tg_nccl_call) pending;
    int64_t depth;          /* of its open groups */
    int64_t launches_until; /* The range that launches the pending calls ends then. */
    int64_t submission;     /* They have become this submission, or TG_NONE. */
};

struct tg_nccl_kernel {
    int64_t start, duration, number, step;
    uint64_t launch, stream;
    struct tg_nccl_submitted calls; /* These are set at the end. */
    uint8_t kind;
    bool is_early;  /* It was launched before the first of NCCL's calls that was recorded. */
    bool is_sequel; /* An earlier kernel has all the calls of its submission. */
};

static uint64_t thread_key(const struct tg_nsight_row *row)
{
    return (uint64_t)row->process << 32 | row->track;
}

static uint64_t launch_key(const struct tg_nsight_row *row)
{
    return tg_hash_mix(row->process, (uint64_t)row->correlation);
}

static struct tg_nccl_thread *thread_of(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row)
{
    uint64_t *index_plus_one = tg_map_add(&nccl->thread_index, thread_key(row));
    if (*index_plus_one == 0)
        *index_plus_one = TG_APPEND(nccl->threads, (struct tg_nccl_thread){.launches_until = INT64_MIN}) + 1;
    return &nccl->threads.items[*index_plus_one - 1];
}

/* ncclCommSplit and ncclCommShrink are of no use here, because they give the size and the rank in the parent.
 */
static void see_creation(struct tg_nsight_nccl *nccl, const int64_t *fields)
{
    int64_t size = fields[TG_FIELD_SIZE], rank = fields[TG_FIELD_RANK];
    if (rank >= 0 && rank < size && size <= TG_MAX_RANKS)
        *tg_map_add(&nccl->communicators, (uint64_t)fields[TG_FIELD_COMMUNICATOR]) =
            (uint64_t)(size << 32 | rank);
}

void tg_nsight_nccl_see_range(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row, const char *name,
                              const struct tg_nccl_payload *payload)
{
    const int64_t *fields = payload->fields;
    if (tg_starts_with(name, "ncclCommInitRank"))
        see_creation(nccl, fields);
    bool starts_group = strcmp(name, "ncclGroupStart") == 0, ends_group = strcmp(name, "ncclGroupEnd") == 0;
    int64_t kind = starts_group || ends_group || tg_starts_with(name, "ncclComm") ? TG_NONE
                   : strcmp(name, "ncclBcast") == 0                               ? TG_BROADCAST
                                                    : tg_operation_in_name(name);
    struct tg_nccl_thread *thread = thread_of(nccl, row);
    if ((!starts_group && !ends_group && kind == TG_NONE) || row->start < thread->launches_until)
        return;
    /* The end of a group whose start was not recorded also gets here, since its calls are incomplete. */
    if (thread->depth == 0) {
        thread->pending.count = 0;
        thread->submission = TG_NONE;
    }
    thread->depth = TG_MAX(thread->depth + starts_group - ends_group, 0);
    int64_t peer = TG_MAX(fields[TG_FIELD_PEER], fields[TG_FIELD_ROOT]);
    if (kind != TG_NONE)
        TG_APPEND(thread->pending,
                  (struct tg_nccl_call){fields[TG_FIELD_COMMUNICATOR], TG_MAX(fields[TG_FIELD_BYTES], 0),
                                        peer >= 0 && peer < TG_MAX_RANKS ? (int32_t)peer : TG_NONE,
                                        (uint8_t)kind});
    if (thread->depth == 0)
        thread->launches_until = row->start + row->duration;
}

void tg_nsight_nccl_see_launch(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row)
{
    const uint64_t *index_plus_one = tg_map_find(&nccl->thread_index, thread_key(row));
    struct tg_nccl_thread *thread = index_plus_one ? &nccl->threads.items[*index_plus_one - 1] : NULL;
    if (!thread || row->start >= thread->launches_until || thread->pending.count == 0)
        return;
    if (thread->submission == TG_NONE) {
        /* Each communicator of a group gets a kernel of its own, and nothing says which one is whose. */
        for (size_t i = 1; i < thread->pending.count; i++)
            if (thread->pending.items[i].communicator != thread->pending.items[0].communicator)
                return;
        thread->submission = (int64_t)TG_APPEND(
            nccl->submissions, (struct tg_nccl_submitted){nccl->calls.count, thread->pending.count});
        for (size_t i = 0; i < thread->pending.count; i++)
            TG_APPEND(nccl->calls, thread->pending.items[i]);
    }
    nccl->first_launch = nccl->first_launch ? nccl->first_launch : row->correlation;
    *tg_map_add(&nccl->launches, launch_key(row)) = (uint64_t)thread->submission;
}

void tg_nsight_nccl_see_kernel(struct tg_nsight_nccl *nccl, const struct tg_nsight_row *row,
                               enum tg_operation_kind kind, int64_t number, int64_t step)
{
    TG_APPEND(nccl->kernels, (struct tg_nccl_kernel){row->start, row->duration, number, step, launch_key(row),
                                                     tg_hash_mix(thread_key(row), (uint64_t)row->device),
                                                     .kind = (uint8_t)kind,
                                                     .is_early = nccl->first_launch == 0 ||
                                                                 row->correlation < nccl->first_launch});
}

static uint32_t add_group(const struct tg_nsight_nccl *nccl, struct tg_rank_trace *rank_trace, int64_t id)
{
    const uint64_t *created = tg_map_find(&nccl->communicators, (uint64_t)id);
    return tg_rank_trace_add_group(rank_trace,
                                   (struct tg_group){.id = (uint64_t)id,
                                                     .size = created ? (int64_t)(*created >> 32) : TG_NONE,
                                                     .library = TG_LIBRARY_PROCESS_GROUP,
                                                     .place_plus_one = created ? (uint32_t)*created + 1 : 0});
}

static struct tg_file_operation *add_operation(struct tg_rank_trace *rank_trace,
                                               const struct tg_nccl_kernel *kernel,
                                               enum tg_operation_kind kind, uint32_t group)
{
    struct tg_event event = {kernel->start, kernel->duration, kernel->step, .kind = TG_KERNEL};
    TG_APPEND(rank_trace->operations, tg_blocking_operation(kind, group, &event, kernel->number));
    return &TG_LAST(rank_trace->operations);
}

static void add_named_calls(const struct tg_nsight_nccl *nccl, struct tg_rank_trace *rank_trace,
                            const struct tg_nccl_kernel *kernel, const struct tg_nccl_call *calls)
{
    uint32_t group = add_group(nccl, rank_trace, calls->communicator);
    for (const struct tg_nccl_call *call = calls; call < calls + kernel->calls.count; call++) {
        struct tg_file_operation *operation = add_operation(rank_trace, kernel, call->kind, group);
        operation->bytes = call->bytes;
        operation->peer = call->peer;
        operation->peer_is_comm_rank = true;
        if (call->kind == TG_REDUCE_SCATTER || call->kind == TG_ALL_TO_ALL)
            operation->sizing = TG_SIZE_FOR_EACH_MEMBER;
    }
}

/* Frameworks make an all-to-all of one send and one receive for each member. Other messages are put in one
 * group of all ranks, where the analysis can pair them by their ends. */
static void add_bare_calls(struct tg_rank_trace *rank_trace, const struct tg_nccl_kernel *kernel,
                           const struct tg_nccl_call *calls)
{
    size_t count = kernel->calls.count, sends = 0, receives = 0;
    for (size_t i = 0; i < count; i++) {
        sends += calls[i].kind == TG_SEND;
        receives += calls[i].kind == TG_RECEIVE;
    }
    bool are_messages = sends + receives == count;
    if (!are_messages || (sends == receives && sends > 1)) {
        size_t first = 0;
        while (!are_messages && tg_operation_class(calls[first].kind) == TG_CLASS_MESSAGE)
            first++;
        add_operation(rank_trace, kernel, are_messages ? TG_ALL_TO_ALL : calls[first].kind,
                      tg_unnamed_group(rank_trace));
        return;
    }
    struct tg_group world = {.id = tg_text_key("messages with no communicator"),
                             .size = TG_NONE,
                             .library = TG_LIBRARY_PROCESS_GROUP,
                             .may_be_world = true};
    for (size_t i = 0; i < count; i++)
        add_operation(rank_trace, kernel, calls[i].kind, tg_rank_trace_add_group(rank_trace, world));
}

/* Gives each submission to its first kernel, and returns the group of each stream. */
static struct tg_map join_kernels(struct tg_nsight_nccl *nccl, struct tg_rank_trace *rank_trace)
{
    struct tg_map stream_groups = {0};
    for (size_t i = 0; i < nccl->kernels.count; i++) {
        struct tg_nccl_kernel *kernel = &nccl->kernels.items[i];
        const uint64_t *index = tg_map_find(&nccl->launches, kernel->launch);
        if (!index)
            continue;
        struct tg_nccl_submitted *submission = &nccl->submissions.items[*index];
        kernel->is_sequel = submission->has_kernel;
        submission->has_kernel = true;
        kernel->calls = *submission;
        int64_t communicator = nccl->calls.items[submission->first].communicator;
        if (communicator == TG_NONE)
            continue;
        uint64_t group_plus_one = add_group(nccl, rank_trace, communicator) + UINT64_C(1);
        uint64_t *known = tg_map_add(&stream_groups, kernel->stream);
        *known = *known == 0 || *known == group_plus_one ? group_plus_one : SEVERAL_GROUPS;
    }
    return stream_groups;
}

bool tg_nsight_nccl_finish(struct tg_nsight_nccl *nccl, struct tg_rank_trace *rank_trace)
{
    bool lacks_communicators = false;
    struct tg_map stream_groups = join_kernels(nccl, rank_trace);
    for (size_t i = 0; i < nccl->kernels.count; i++) {
        const struct tg_nccl_kernel *kernel = &nccl->kernels.items[i];
        const struct tg_nccl_call *calls =
            kernel->calls.count > 0 ? &nccl->calls.items[kernel->calls.first] : NULL;
        if (!calls || kernel->is_sequel) {
            /* A stream that serves one group tells that of a kernel that was launched before the recording.
             */
            const uint64_t *usual = kernel->is_early ? tg_map_find(&stream_groups, kernel->stream) : NULL;
            add_operation(rank_trace, kernel, kernel->kind,
                          usual && *usual != SEVERAL_GROUPS ? (uint32_t)*usual - 1
                                                            : tg_unnamed_group(rank_trace));
        } else if (calls->communicator != TG_NONE) {
            add_named_calls(nccl, rank_trace, kernel, calls);
        } else {
            add_bare_calls(rank_trace, kernel, calls);
            lacks_communicators = true;
        }
    }
    tg_map_free(&stream_groups);
    for (size_t i = 0; i < nccl->threads.count; i++)
        free(nccl->threads.items[i].pending.items);
    free(nccl->threads.items);
    free(nccl->calls.items);
    free(nccl->submissions.items);
    free(nccl->kernels.items);
    tg_map_free(&nccl->thread_index);
    tg_map_free(&nccl->launches);
    tg_map_free(&nccl->communicators);
    *nccl = (struct tg_nsight_nccl){0};
    return lacks_communicators;
}
