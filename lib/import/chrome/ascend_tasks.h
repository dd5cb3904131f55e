/* Says from its name and its "Task Type" what a task on one of an NPU's streams does.
 *
 * CANN names a task after its operator if it has one, and only such tasks compute. Any other task is named
 * after its kind, as in EVENT_WAIT or Notify Wait. The type alone does not do, because older releases give
 * nearly every task the type Other. */
#ifndef TG_IMPORT_CHROME_ASCEND_TASKS_H
#define TG_IMPORT_CHROME_ASCEND_TASKS_H

#include <stdbool.h>

enum tg_ascend_task {
    TG_TASK_COMPUTES,
    TG_TASK_COPIES,
    TG_TASK_FILLS,
    TG_TASK_COMMUNICATES, /* Only HCCL has such tasks. */
    TG_TASK_NOTIFIES,     /* It sends or awaits a notify, the signal between HCCL's streams and ranks. */
    TG_TASK_CONTROLS,     /* It does no work: it waits for an event, records one, starts a graph and so on. */
};

enum tg_ascend_task tg_ascend_task(const char *name, const char *type);

bool tg_is_named_for_its_kind(const char *name, const char *type);

#endif
