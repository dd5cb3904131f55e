/* What the files of the source torch ask of the source as a whole. */
#ifndef TG_RUNTIME_TORCH_SOURCE_H
#define TG_RUNTIME_TORCH_SOURCE_H

#include "runtime/current.h"

/* Says whether the source is on, to a hook that is about to record, and so begins to use the session. */
bool tg_torch_is_used(void);

/* Says whether torch.distributed numbers the ranks as the trace does. */
bool tg_torch_knows_ranks(void);

#endif
