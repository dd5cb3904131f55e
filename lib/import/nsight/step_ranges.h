/* Chooses the NVTX ranges that mark an export's steps. They are those that the user names, or else those
 * whose names count upwards in a usual form, such as "iteration 41". */
#ifndef TG_IMPORT_NSIGHT_STEP_RANGES_H
#define TG_IMPORT_NSIGHT_STEP_RANGES_H

#include "core/map.h"

enum {
    TG_STEP_FORMS = 5
};

/* The owner sets `named` in a zeroed struct, unless the user has named none. */
struct tg_step_ranges {
    const char *named;
    int64_t counts[TG_STEP_FORMS];
    bool go_back[TG_STEP_FORMS];
    struct tg_map latest; /* by process and form, the last number plus one */
    const char *chosen;   /* This begins the names of the steps, or is NULL if there are none. */
};

/* Takes each range in the table's order, in which a thread's ranges of one depth follow each other in time.
 */
void tg_step_ranges_see(struct tg_step_ranges *ranges, uint32_t process, const char *name);

/* Sets `chosen`, and frees what the struct owns. */
void tg_step_ranges_choose(struct tg_step_ranges *ranges);

/* Returns the step that a range marks, or TG_NONE. One with no number in its name marks the `next`. */
int64_t tg_step_marked_by(const struct tg_step_ranges *ranges, const char *name, int64_t next);

#endif
