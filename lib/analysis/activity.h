/* Divides a thread's time into pieces, each of which belongs to the innermost slice that was open. The caller
 * gives each slice a number, its activity. It owns the stack, which starts zeroed, and frees `open.items`.
 *
 *     slices   [ a ......... [ b ] ..... ]     [ c ]
 *     pieces   [ a          ][ b ][ a    ][ 0 ][ c ] */
#ifndef TG_ANALYSIS_ACTIVITY_H
#define TG_ANALYSIS_ACTIVITY_H

#include <stdint.h>

#include "core/array.h"

/* This is the activity of time under no slice. */
#define TG_UNANNOTATED 0
#define TG_UNANNOTATED_NAME "(unannotated code)"

struct tg_open_slice {
    int64_t end;
    uint32_t activity;
};

struct tg_activity_stack {
    TG_ARRAY(struct tg_open_slice) open;
    int64_t time, last_end;
    size_t after_sweep; /* This many slices were left when the ended ones were last taken out. */
    bool started;
};

struct tg_piece {
    int64_t begin, end;
    uint32_t activity;
};

/* Gives the next piece before `until`, or returns false if there is none. */
bool tg_activity_next(struct tg_activity_stack *stack, int64_t until, struct tg_piece *piece);

/* Opens a slice at the stack's time, so first take all the pieces before the slice's start. */
void tg_activity_enter(struct tg_activity_stack *stack, int64_t end, uint32_t activity);
uint32_t tg_activity_current(struct tg_activity_stack *stack);

/* Call this after a gap in the recording. Time starts again with the next slice. */
void tg_activity_restart(struct tg_activity_stack *stack);

#endif
