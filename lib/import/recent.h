/* A map that forgets its old keys, so that its memory does not grow with the file. It serves to tie a GPU's
 * work to its launch. A zeroed struct is empty. */
#ifndef TG_IMPORT_RECENT_H
#define TG_IMPORT_RECENT_H

#include "core/map.h"

struct tg_recent {
    struct tg_map newer, older;
};

void tg_recent_set(struct tg_recent *recent, uint64_t key, int64_t value);
int64_t tg_recent_get(const struct tg_recent *recent, uint64_t key, int64_t otherwise);
void tg_recent_free(struct tg_recent *recent);

#endif
