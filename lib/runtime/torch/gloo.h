/* Records gloo's operations. Each is posted by a thread of the program, carried out in a range on one of
 * gloo's threads, and perhaps awaited:
 *
 *     thread   [ c10d::post_all_reduce ]  ...  [ c10d::wait          ]
 *     worker                         [ gloo:all_reduce            ]
 *
 * Only the post knows the group. gloo makes the range's RecordFunction during the post, so the range's id
 * tells whose it is, in whatever order the workers begin. */
#ifndef TG_RUNTIME_TORCH_GLOO_H
#define TG_RUNTIME_TORCH_GLOO_H

#include "runtime/torch/record_function.h"

/* The first returns NULL if the range is not recorded. */
struct tg_torch_context *tg_gloo_begin_range(struct tg_torch_range range);
void tg_gloo_end_range(struct tg_torch_context *context);

#endif
