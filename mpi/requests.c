#include "requests.h"

enum {
    FIRST_BUCKETS = 256,
};

_Static_assert((FIRST_BUCKETS & (FIRST_BUCKETS - 1)) == 0, "a mask picks the bucket");

static struct tg_request *first_buckets[FIRST_BUCKETS];
struct tg_requests tg_requests = {.buckets = first_buckets, .bucket_count = FIRST_BUCKETS};

/* If memory runs out, the table keeps its size and its chains grow longer. */
static void grow_table(void)
{
    struct tg_request **old = tg_requests.buckets;
    size_t old_count = tg_requests.bucket_count;
    struct tg_request **buckets = calloc(4 * old_count, sizeof *buckets);
    if (!buckets)
        return;
    tg_requests.buckets = buckets;
    tg_requests.bucket_count = 4 * old_count;
    for (size_t i = 0; i < old_count; i++) {
        /* Inserting reverses a chain, so it is reversed first: requests that share a handle must keep
         * their order. */
        struct tg_request *reversed = NULL;
        for (struct tg_request *request; (request = old[i]); reversed = request) {
            old[i] = request->next;
            request->next = reversed;
        }
        for (struct tg_request *request; (request = reversed);) {
            reversed = request->next;
            tg_request_put(request->handle, request);
        }
    }
    if (old != first_buckets)
        free(old);
}

struct tg_request *tg_request_allocate(void)
{
    struct tg_request *request = malloc(sizeof *request);
    /* Without a request, the operation's completion cannot be recorded. */
    if (!request && tg_window_step())
        tg_record_dropped(TG_DROP_MEMORY, 1);
    if (request && ++tg_requests.allocated > tg_requests.bucket_count)
        grow_table();
    return request;
}

struct tg_request *tg_request_add_persistent(const struct tg_call *call, struct tg_comm *comm,
                                             struct tg_operation operation, MPI_Request handle)
{
    struct tg_request *request = tg_request_create(call, comm, &operation);
    if (request)
        request->persistent = true;
    tg_request_put(TG_KEY(handle), request);
    return request;
}

static void post(struct tg_call *call, struct tg_request *request)
{
    struct tg_operation *operation = &request->operation;
    bool is_collective = tg_operation_class(operation->kind) == TG_CLASS_COLLECTIVE;
    if (is_collective)
        request->live_sequence =
            tg_enter_collective(request->call, request->comm, operation->kind, MPI_PROC_NULL, TG_NONE)
                .sequence;
    /* A message that MPI_Mprobe set aside was numbered then. */
    if (request->persistent || !operation->request)
        tg_operation_number(request->comm, operation);
    if (!is_collective)
        request->live_sequence = tg_messages_so_far(operation);
    tg_call_add(call, request->comm, operation, TG_POSTS);
}

void tg_request_start(struct tg_call *call, struct tg_request *request)
{
    request->active = true;
    request->cancelled = false;
    request->unready = request->partitions;
    if (request->unready == 0)
        post(call, request);
    else
        tg_engine_holds++;
}

void tg_request_ready(struct tg_call *call, struct tg_request *request, int partitions)
{
    if (request->unready == 0)
        return;
    request->unready = TG_MAX(request->unready - partitions, 0);
    if (request->unready == 0)
        post(call, request);
}

bool tg_request_was_cancelled(const struct tg_request *request, const MPI_Status *status)
{
    int cancelled = 0;
    tg_mpi.Test_cancelled(status, &cancelled);
    if (cancelled)
        tg_traffic_of(request->operation.peer)->received--;
    return cancelled;
}

void tg_operation_probe(struct tg_call *call, struct tg_comm *comm, const MPI_Status *status,
                        const MPI_Message *message)
{
    struct tg_operation operation = {
        .kind = TG_PROBE, .peer = TG_NONE, .sequence = TG_NONE, .request = ++tg_requests.posted};
    tg_operation_resolve(comm, &operation, status, message != NULL);
    tg_call_add(call, comm, &operation, TG_BLOCKING);
    operation.kind = TG_RECEIVE;
    operation.request = ++tg_requests.posted;
    if (message)
        tg_request_put(TG_KEY(*message), tg_request_create(call, comm, &operation));
}
