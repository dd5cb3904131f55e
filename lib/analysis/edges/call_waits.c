#include "analysis/edges/call_waits.h"

#include <string.h>

#include "core/clock.h"

/* A launch takes microseconds, unless the GPU's queue is full. */
#define BLOCKED_CALL (100 * TG_MICROSECOND)

bool tg_call_awaits_all(const char *name)
{
    return strstr(name, "DeviceSynchronize") || strstr(name, "CtxSynchronize") ||
           strstr(name, "SynchronizeDevice");
}

bool tg_call_may_wait(struct tg_cuda_call call)
{
    return call.synchronises || call.end - call.start >= BLOCKED_CALL;
}

struct tg_call_edge tg_infer_call_edge(struct tg_cuda_call call, int64_t launched, int64_t ended)
{
    if (!tg_call_may_wait(call) || ended > call.end)
        return (struct tg_call_edge){TG_NOT_AWAITED};
    if (call.synchronises)
        return (struct tg_call_edge){ended >= call.start ? TG_ENDED_IN_CALL : TG_ENDED_BEFORE_CALL,
                                     call.is_ambiguous ? TG_INFERRED : TG_RECORDED};
    if (launched < call.start && call.end - ended <= BLOCKED_CALL / 2)
        return (struct tg_call_edge){TG_QUEUE_WAS_FULL, TG_INFERRED};
    return (struct tg_call_edge){TG_NOT_AWAITED};
}

const struct tg_stream_work *tg_call_awaited_work(struct tg_cuda_call call, const struct tg_stream *stream)
{
    const struct tg_stream_work *work = tg_stream_find_work(
        stream, (struct tg_interval){INT64_MIN, INT64_MAX}, (struct tg_interval){INT64_MIN, call.end + 1});
    if (!work)
        return NULL;
    enum tg_call_reason reason = tg_infer_call_edge(call, work->launched, work->end).reason;
    /* If the stream was busy throughout the call with later work, the call was for another stream. */
    bool is_busy = work != tg_stream_last_work(stream);
    return reason == TG_NOT_AWAITED || (reason == TG_ENDED_BEFORE_CALL && is_busy) ? NULL : work;
}

bool tg_pause_ends_with(struct tg_interval pause, int64_t ended)
{
    int64_t length = ended - pause.first;
    return length >= TG_SHORTEST_PAUSE && pause.end - ended <= length / 50;
}
