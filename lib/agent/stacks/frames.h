/* Turns stacks into the frames and places of a trace (core/samples.h), and remembers which the trace has. */
#ifndef TG_AGENT_STACKS_FRAMES_H
#define TG_AGENT_STACKS_FRAMES_H

#include "agent/stacks/stack.h"
#include "core/batch.h"

/* A zeroed struct has no frames. */
struct tg_known_frames {
    struct tg_map frame_of_spot, frame_of_place, place_of_name;
    uint32_t last_frame, last_place;
};

/* Returns the id of the innermost frame, or 0 if there are no spots. The innermost spot comes first. Frames
 * and places that are new go into `batch`. */
uint32_t tg_frame_of(struct tg_known_frames *known, const uint64_t *spots, size_t depth,
                     struct tg_batch *batch);

/* Call this when a batch with new frames is lost, or another trace begins. Ids are never used again. */
void tg_forget_frames(struct tg_known_frames *known);

/* Names a spot of either kind, as tg_name_native_spot does. */
size_t tg_name_spot(uint64_t spot, struct tg_spot_name names[TG_MAX_INLINED]);

#endif
