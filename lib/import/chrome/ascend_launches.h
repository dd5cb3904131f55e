/* Ties an NPU's tasks to the host, by the two arrows that end at each task:
 *
 *   main thread     [ aten::add ]---- torch_to_npu ------------.
 *   queue's thread        [ Dequeue ]---- HostToDevice --------+
 *   stream                                                     [ aclnnAdd ]
 *
 * The first gives the task's step, since the queue's thread can lag into the next step. The second stands in
 * for the launch call, which profiler level 0 leaves out. The parser sorts the ends of both before their
 * task.
 *
 * The caller allocates `arrivals`, one for each of the document's threads, and zeroes the rest. */
#ifndef TG_IMPORT_CHROME_ASCEND_LAUNCHES_H
#define TG_IMPORT_CHROME_ASCEND_LAUNCHES_H

#include "import/chrome/record.h"
#include "import/recent.h"

/* What the arrows that end at one time on one thread say of the task there. */
struct tg_ascend_arrival {
    int64_t time;
    int64_t step;        /* or TG_NONE */
    int64_t correlation; /* or 0 */
    bool is_known;
};

struct tg_ascend_launches {
    struct tg_ascend_arrival *arrivals;
    struct tg_recent steps, correlations; /* by a flow's id */
    int64_t last_correlation;
};

/* Takes an end of a torch_to_npu arrow. `step` is the step that the host is in at the record's time. */
void tg_ascend_carry_step(struct tg_ascend_launches *launches, const struct tg_file_record *flow,
                          int64_t step);

/* Takes an end of a HostToDevice arrow, and returns the correlation id that it gives both ends. */
int64_t tg_ascend_correlate(struct tg_ascend_launches *launches, const struct tg_file_record *flow);

struct tg_ascend_arrival tg_ascend_arrival_at(const struct tg_ascend_launches *launches,
                                              const struct tg_file_record *task);

void tg_ascend_launches_free(struct tg_ascend_launches *launches);

#endif
