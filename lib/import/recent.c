#include "import/recent.h"

/* At least this many keys are kept, which is far more than the launches that a GPU's queues hold. */
#define REMEMBERED_KEYS 16384

void tg_recent_set(struct tg_recent *recent, uint64_t key, int64_t value)
{
    if (recent->newer.count == REMEMBERED_KEYS) {
        *recent = (struct tg_recent){.newer = recent->older, .older = recent->newer};
        tg_map_clear(&recent->newer);
    }
    *tg_map_add(&recent->newer, key) = (uint64_t)value;
}

int64_t tg_recent_get(const struct tg_recent *recent, uint64_t key, int64_t otherwise)
{
    const uint64_t *found = tg_map_find(&recent->newer, key);
    found = found ? found : tg_map_find(&recent->older, key);
    return found ? (int64_t)*found : otherwise;
}

void tg_recent_free(struct tg_recent *recent)
{
    tg_map_free(&recent->newer);
    tg_map_free(&recent->older);
}
