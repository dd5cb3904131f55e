/* Reads what the agent has sampled of one rank (core/samples.h). Traces from before revision 4 and imported
 * traces have none of it. */
#ifndef TG_STORE_SAMPLES_H
#define TG_STORE_SAMPLES_H

#include "store/cursor.h"

/* Says whether any rank has samples, thread times, readings or call sites. It reads only the index. */
bool tg_has_sampled_batches(const struct tg_trace *trace);

/* Calls `visit` for each of the rank's sampled batches in the order of time, until that returns false.
 * Returns false then, and also if the trace is damaged. The batch has only the selected samples, and the
 * thread times and readings that overlap the selected time. Samples and thread times are sorted by track,
 * then by time. */
bool tg_for_each_sampled_batch(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                               bool (*visit)(void *context, const struct tg_batch *batch), void *context);

/* This is tg_for_each_sampled_batch for a reader that needs only readings. If more than `most` batches have
 * some, it visits that many, spread evenly. */
bool tg_for_some_readings(const struct tg_trace *trace, const struct tg_selection *selection, int rank,
                          size_t most, bool (*visit)(void *context, const struct tg_batch *batch),
                          void *context);

/* Returns the rank's window at this time, or else its next one. A sampled batch may span several. */
int32_t tg_window_at(const struct tg_trace *trace, int rank, int64_t time);

/* All frames and places of one rank. A zeroed struct is empty. */
struct tg_frames {
    TG_ARRAY(struct tg_frame) frames;
    TG_ARRAY(struct tg_place) places; /* Their texts are indices of `strings`. */
    struct tg_names strings;
};

/* Takes a zeroed struct, which needs tg_frames_free even after a failure. */
bool tg_read_frames(const struct tg_trace *trace, int rank, struct tg_frames *frames);
void tg_frames_free(struct tg_frames *frames);

enum {
    TG_MAX_STACK_DEPTH = 512
};

/* Writes the places from the outermost frame to this one, and returns their number. That is 0 for a frame
 * that is not in the trace. */
size_t tg_stack_of(const struct tg_frames *frames, uint32_t frame,
                   const struct tg_place *places[TG_MAX_STACK_DEPTH]);

static inline const char *tg_frames_string(const struct tg_frames *frames, uint32_t id)
{
    return tg_names_get(&frames->strings, id);
}

bool tg_is_python_place(const struct tg_frames *frames, const struct tg_place *place);

/* Returns the place's function or, in stripped code, a name such as "libz.so.1+0x3a10". The caller frees it.
 */
char *tg_name_of_place(const struct tg_frames *frames, const struct tg_place *place);

/* Returns the index of the stack's innermost place in the program's own code, or `depth` if it has none. */
size_t tg_innermost_own(const struct tg_place *const *stack, size_t depth);

/* Returns the place that stands for the frame's whole stack: the innermost of the program's own, or else the
 * innermost of all. Returns NULL for a frame that is not in the trace. */
const struct tg_place *tg_place_of_frame(const struct tg_frames *frames, uint32_t frame);

#endif
