#include "agent/stacks/python/spots.h"

#include <pthread.h>
#include <string.h>

#include "analysis/known_names.h"
#include "core/map.h"
#include "core/text.h"

enum {
    MAX_LINES = 1 << 18,
    MAX_TEXT_BYTES = 8 << 20,
};

struct line {
    const char *function, *file;
    uint32_t number;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TG_ARRAY(struct line) lines; /* A spot's number is its index plus one. */
static struct tg_map number_of_line, text_of_hash;
static size_t text_bytes;

static uint64_t hash_text(const char *text)
{
    return tg_hash_bytes(0, text, strlen(text));
}

static const char *keep_text(const char *text)
{
    uint64_t *kept = tg_map_add(&text_of_hash, hash_text(text));
    if (!*kept) {
        *kept = (uintptr_t)tg_format("%s", text);
        text_bytes += strlen(text) + 1;
    }
    return tg_map_pointer(*kept);
}

uint64_t tg_python_spot(const char *function, const char *file, uint32_t line)
{
    uint64_t key = tg_hash_mix(tg_hash_mix(hash_text(function), hash_text(file)), line);
    pthread_mutex_lock(&lock);
    const uint64_t *known = tg_map_find(&number_of_line, key);
    uint64_t number = known ? *known : 0;
    if (!known && lines.count < MAX_LINES && text_bytes < MAX_TEXT_BYTES) {
        TG_APPEND(lines, (struct line){keep_text(function), keep_text(file), line});
        number = *tg_map_add(&number_of_line, key) = lines.count;
    }
    pthread_mutex_unlock(&lock);
    return (uint64_t)TG_PYTHON_MODULE << TG_OFFSET_BITS | number;
}

struct tg_spot_name tg_name_python_spot(uint64_t spot)
{
    size_t index = (size_t)(uint32_t)spot - 1;
    pthread_mutex_lock(&lock);
    struct line line = index < lines.count ? lines.items[index] : (struct line){"", "", 0};
    pthread_mutex_unlock(&lock);
    return (struct tg_spot_name){line.function,
                                 line.file,
                                 "",
                                 "",
                                 .line = line.number,
                                 .owner = *line.file ? tg_owner_of_python_file(line.file) : TG_LIBRARY_CODE};
}
