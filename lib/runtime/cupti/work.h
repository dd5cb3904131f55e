/* Records what happened on a GPU in the window and step of the call that launched it. Callers take turns. */
#ifndef TG_RUNTIME_CUPTI_WORK_H
#define TG_RUNTIME_CUPTI_WORK_H

#include "core/model.h"

struct tg_gpu_work {
    enum tg_event_kind kind;
    const char *name; /* lasts as long as CUPTI is attached */
    uint64_t start, end;
    int32_t device; /* TG_NONE if only the context tells it */
    uint32_t context, stream, correlation;
    uint32_t graph; /* 0 for none */

    union {
        struct {
            int32_t grid[3], block[3];
            int64_t registers, shared_memory;
        } kernel;

        struct {
            uint64_t bytes;
            uint32_t runtime_correlation;
            bool between_devices;
            uint32_t from, to;
        } copy; /* or memset */
    };
};

struct tg_cuda_call {
    uint64_t window_step; /* 0 if its work is not wanted */
    int64_t start;
    uint32_t correlation, thread : 30;
    bool launches_kernel : 1; /* one, and not a graph */
    bool only_asks : 1;       /* CUPTI reports such a call as a synchronisation too */
};

/* Whether these times can be on our clock. Counts the event as dropped if not. */
bool tg_cupti_check_times(uint64_t start, uint64_t end);

void tg_work_see_call(struct tg_cuda_call call);
void tg_work_add(const struct tg_gpu_work *work);

/* Records the work whose launch has been seen since. Work that began before `overdue` is placed without one,
 * by its own start. */
void tg_work_settle(int64_t overdue);

#endif
