/* The wrappers that start, complete, cancel and free requests. Each takes its requests out of the table
 * (requests.h), makes the real call, and puts back those whose handles MPI has not freed. */
#include "polling.h"
#include "requests.h"

enum {
    FEW = 16 /* A call with more requests than this needs the heap. */
};

/* The requests of one call, which are out of the table while it runs. */
struct taken {
    struct tg_call *call;
    int count;
    MPI_Request *handles;
    struct tg_request **requests;
    MPI_Status *statuses; /* They are the program's, or ours if it wants none. */
    void *allocated;
    bool has_only_nulls; /* A persistent request that is not active counts as null. */
};

/* `own` has room for FEW statuses. */
TG_INLINE void take(struct taken *taken, int count, MPI_Status *own)
{
    struct tg_call *call = taken->call;
    taken->count = call->followed && taken->handles ? TG_MAX(count, 0) : 0;
    if (taken->count > FEW) {
        own = taken->allocated = malloc((size_t)count * (sizeof *own + sizeof(struct tg_request *)));
        taken->requests = own ? (struct tg_request **)(own + count) : NULL;
        taken->count = own ? count : 0;
        if (!own && call->event)
            tg_record_dropped(TG_DROP_MEMORY, 1);
    }
    if (taken->count == 0)
        return;
    if (taken->statuses == MPI_STATUSES_IGNORE)
        taken->statuses = own;
    tg_calls_lock(call);
    taken->has_only_nulls = true;
    for (int i = 0; i < taken->count; i++) {
        bool is_null = taken->handles[i] == tg_mpi.request_null;
        const struct tg_request *request = taken->requests[i] =
            is_null ? NULL : tg_request_take(TG_KEY(taken->handles[i]));
        if (!is_null && (!request || request->active))
            taken->has_only_nulls = false;
        if (request && request->active && tg_has_counterpart(request->operation.kind))
            tg_call_await(call, (struct tg_live_wait){request->live_sequence, request->operation.peer,
                                                      request->operation.tag, request->live_index,
                                                      request->call, request->operation.kind});
    }
    tg_calls_unlock(call);
}

TG_INLINE void complete(struct taken *taken, int index, int status_index)
{
    struct tg_request *request = index >= 0 && index < taken->count ? taken->requests[index] : NULL;
    const MPI_Status *status = request ? &taken->statuses[status_index] : NULL;
    if (request && request->active &&
        (taken->call->result != MPI_ERR_IN_STATUS || status->MPI_ERROR != MPI_ERR_PENDING))
        tg_request_complete(taken->call, request, status);
}

TG_INLINE int put_back(struct taken *taken)
{
    for (int i = taken->count - 1; i >= 0; i--) {
        if (taken->handles[i] == tg_mpi.request_null)
            tg_request_destroy(taken->requests[i]);
        else
            tg_request_put(TG_KEY(taken->handles[i]), taken->requests[i]);
    }
    if (taken->allocated)
        free(taken->allocated);
    return tg_call_end(taken->call);
}

/* Here and in the functions below, `done` is the flag that a test returns. It is NULL for a wait. */
TG_INLINE bool anything_completed(struct taken *taken, int result, const int *done)
{
    if (!tg_call_returned(taken->call, result))
        return false;
    if (done && !*done)
        taken->call->flags = TG_EVENT_EMPTY_POLL;
    taken->call->is_idle = done && *done && taken->has_only_nulls;
    return !done || *done;
}

TG_INLINE int end_all(struct taken *taken, int result, const int *done)
{
    if (anything_completed(taken, result, done))
        for (int i = 0; i < taken->count; i++)
            complete(taken, i, i);
    return put_back(taken);
}

TG_INLINE int end_any(struct taken *taken, int result, const int *done, const int *index)
{
    if (anything_completed(taken, result, done))
        complete(taken, *index, 0);
    return put_back(taken);
}

static int end_some(struct taken *taken, int result, const int *count, const int *indices)
{
    if (anything_completed(taken, result, count))
        for (int i = 0; i < *count; i++)
            complete(taken, indices[i], i);
    return put_back(taken);
}

#define COMPLETION_BODY(count, statuses, finish) \
    { \
        struct tg_request *few_requests[FEW]; \
        few_requests[0] = NULL; \
        MPI_Status few_statuses[FEW]; \
        struct taken taken = {call, 0, requests, few_requests, statuses}; \
        take(&taken, count, few_statuses); \
        finish; \
    }

/* `finish` makes the real call, and passes its result to a function such as end_all. */
#define WRAP_COMPLETION(function, parameters, arguments, count, statuses, finish) \
    TG_WRAPPER(function, parameters, arguments) \
    COMPLETION_BODY(count, statuses, return (finish))

/* `test` makes the real call with the statuses `used`, and `finish` takes its `result`. A spin takes its
 * requests out of the table only afterwards, by the handles that they had. That is safe only while no other
 * thread can be given those handles. */
#define WRAP_TEST(function, parameters, arguments, count, given, test, found_nothing, finish) \
    TG_POLL_WRAPPER(function, parameters, arguments, \
                    !tg_calls.threaded && requests && (unsigned)(count) <= FEW) \
    COMPLETION_BODY(count, given, MPI_Status *used = taken.statuses; int result = (test); return (finish)) \
    __attribute__((noinline)) static int end_spin_##function(int result, MPI_Request *before, \
                                                             MPI_Status *used, TG_LIST parameters) \
    { \
        (void)(given); \
        struct tg_call_event event; \
        struct tg_call call = tg_spin_end(TG_CALL_##function, &event); \
        struct tg_request *few_requests[FEW]; \
        struct taken taken = {&call, 0, before, few_requests, used}; \
        take(&taken, count, used); \
        taken.handles = requests; \
        return (finish); \
    } \
    TG_INLINE int spin_##function(int (*real)(TG_LIST parameters), TG_LIST parameters) \
    { \
        MPI_Request before[FEW]; \
        for (int i = 0; i < (count); i++) \
            before[i] = ((volatile MPI_Request *)requests)[i]; /* A call of memcpy would take longer. */ \
        MPI_Status own[FEW], *used = (given) == MPI_STATUSES_IGNORE ? own : (given); \
        int result = (test); \
        if (TG_LIKELY(result == MPI_SUCCESS && (found_nothing))) \
            return tg_spin_on(); \
        return end_spin_##function(result, before, used, TG_LIST arguments); \
    }

/* clang-format off */
WRAP_COMPLETION(MPI_Wait, (MPI_Request *requests, MPI_Status *status), (requests, status), 1, status,
                end_all(&taken, real(requests, taken.statuses), NULL))
WRAP_COMPLETION(MPI_Waitall, (int count, MPI_Request *requests, MPI_Status *statuses),
                (count, requests, statuses), count, statuses,
                end_all(&taken, real(count, requests, taken.statuses), NULL))
WRAP_COMPLETION(MPI_Waitany, (int count, MPI_Request *requests, int *index, MPI_Status *status),
                (count, requests, index, status), count, status,
                end_any(&taken, real(count, requests, index, taken.statuses), NULL, index))
WRAP_COMPLETION(MPI_Waitsome, (int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
                (count, requests, done, indices, statuses), count, statuses,
                end_some(&taken, real(count, requests, done, indices, taken.statuses), done, indices))
WRAP_TEST(MPI_Test, (MPI_Request *requests, int *done, MPI_Status *status), (requests, done, status), 1, status,
          real(requests, done, used), !*done || before[0] == tg_mpi.request_null, end_all(&taken, result, done))
WRAP_TEST(MPI_Testall, (int count, MPI_Request *requests, int *done, MPI_Status *statuses),
          (count, requests, done, statuses), count, statuses,
          real(count, requests, done, used), !*done, end_all(&taken, result, done))
WRAP_TEST(MPI_Testany, (int count, MPI_Request *requests, int *index, int *done, MPI_Status *status),
          (count, requests, index, done, status), count, status,
          real(count, requests, index, done, used), !*done || *index == MPI_UNDEFINED,
          end_any(&taken, result, done, index))
WRAP_TEST(MPI_Testsome, (int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
          (count, requests, done, indices, statuses), count, statuses,
          real(count, requests, done, indices, used), *done <= 0, end_some(&taken, result, done, indices))
/* clang-format on */

static int end_start(struct taken *taken, int result)
{
    if (tg_call_returned(taken->call, result))
        for (int i = 0; i < taken->count; i++)
            if (taken->requests[i])
                tg_request_start(taken->call, taken->requests[i]);
    return put_back(taken);
}

/* An operation goes on after its request is freed, and no later call tells of it. So this is the last
 * chance to record its completion. */
static int free_request(struct taken *taken, int (*real)(MPI_Request *))
{
    struct tg_request *request =
        taken->count > 0 && taken->requests[0] && taken->requests[0]->active ? taken->requests[0] : NULL;
    bool is_uncertain =
        request && request->operation.kind == TG_RECEIVE &&
        (request->cancelled || request->operation.peer == TG_NONE || request->operation.tag == TG_NONE);
    int done = 0;
    MPI_Status status;
    if (is_uncertain)
        tg_mpi.Request_get_status(*taken->handles, &done, &status);
    if (tg_call_returned(taken->call, real(taken->handles)) && request && (done || !request->cancelled))
        tg_request_complete(taken->call, request, done ? &status : NULL);
    return put_back(taken);
}

static int end_cancel(struct taken *taken, int result)
{
    if (tg_call_returned(taken->call, result) && taken->count > 0 && taken->requests[0])
        taken->requests[0]->cancelled = true;
    return put_back(taken);
}

/* clang-format off */
WRAP_COMPLETION(MPI_Start, (MPI_Request *requests), (requests), 1, NULL, end_start(&taken, real(requests)))
WRAP_COMPLETION(MPI_Startall, (int count, MPI_Request *requests),
                (count, requests), count, NULL, end_start(&taken, real(count, requests)))
WRAP_COMPLETION(MPI_Request_free, (MPI_Request *requests), (requests), 1, NULL, free_request(&taken, real))
WRAP_COMPLETION(MPI_Cancel, (MPI_Request *requests), (requests), 1, NULL, end_cancel(&taken, real(requests)))
/* clang-format on */
