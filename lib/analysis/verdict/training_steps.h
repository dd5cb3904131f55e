/* Tells whether a trace's steps are those of PyTorch's optimizers. Before and after those come imports, the
 * loading of a model and the interpreter's exit, in which ranks differ by chance for longer than a short
 * run's steps take. */
#ifndef TG_ANALYSIS_VERDICT_TRAINING_STEPS_H
#define TG_ANALYSIS_VERDICT_TRAINING_STEPS_H

#include "store/cursor.h"

/* Narrows a selection to such steps, unless it chooses steps or times itself. Returns whether it did. */
bool tg_select_training_steps(const struct tg_trace *trace, struct tg_selection *selection);

#endif
