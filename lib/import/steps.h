/* Gives each event of a rank trace its step, where the file marks steps by ranges named ProfilerStep#N. A
 * host event belongs to the step that it starts in, and GPU work to the step of its launch. */
#ifndef TG_IMPORT_STEPS_H
#define TG_IMPORT_STEPS_H

#include "core/model.h"
#include "import/recent.h"

/* A zeroed struct is before the first step. It takes the events in the order of time. */
struct tg_steps {
    bool has_begun;
    int64_t step, end;
    struct tg_recent launches; /* the steps, by correlation id */
};

/* Returns the N of ProfilerStep#N, or TG_NONE for any other name. */
int64_t tg_step_in_name(const char *name);

void tg_begin_step(struct tg_steps *steps, int64_t step, int64_t end);

/* These return TG_NONE outside all steps. */
int64_t tg_step_at(const struct tg_steps *steps, int64_t time);
int64_t tg_step_of(struct tg_steps *steps, const struct tg_event *event);

/* Leaves the struct zeroed. */
void tg_steps_free(struct tg_steps *steps);

#endif
