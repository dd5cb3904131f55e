#include "agent/stacks/frames.h"

#include <string.h>

#include "agent/stacks/native.h"
#include "agent/stacks/python.h"
#include "analysis/known_names.h"

enum {
    MAX_KNOWN_FRAMES = 1 << 18
};

size_t tg_name_spot(uint64_t spot, struct tg_spot_name names[TG_MAX_INLINED])
{
    if (!tg_is_python_spot(spot))
        return tg_name_native_spot(spot, names);
    names[0] = tg_name_python_spot(spot);
    return 1;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return tg_hash_bytes(hash, text, strlen(text) + 1);
}

/* All the instructions of one line are one place, which keeps the offset of the first that was seen. */
static uint32_t place_of(struct tg_known_frames *known, const struct tg_spot_name *name,
                         struct tg_batch *batch)
{
    uint64_t key = hash_text(hash_text(hash_text(0, name->function), name->file), name->module);
    uint64_t *id =
        tg_map_add(&known->place_of_name, tg_hash_mix(key, name->line ? name->line : name->offset));
    if (*id == 0) {
        *id = ++known->last_place;
        struct tg_place place = {known->last_place, (int64_t)name->offset, .line = name->line,
                                 .owner = name->owner};
        place.function = tg_names_add(&batch->strings, name->function);
        place.file = tg_names_add(&batch->strings, name->file);
        place.module = tg_names_add(&batch->strings, name->module);
        place.build_id = tg_names_add(&batch->strings, name->build_id);
        TG_APPEND(batch->places, place);
    }
    return (uint32_t)*id;
}

static uint32_t add_callee(struct tg_known_frames *known, uint32_t caller, uint64_t spot,
                           struct tg_batch *batch)
{
    struct tg_spot_name names[TG_MAX_INLINED];
    for (size_t i = tg_name_spot(spot, names); i-- > 0;) {
        /* The hooks of the source torch stand between the program's calls, and are no part of their path. */
        if (tg_is_python_spot(spot) && strstr(names[i].file, TG_HOOKS_PACKAGE))
            continue;
        uint32_t place = place_of(known, &names[i], batch);
        uint64_t *id = tg_map_add(&known->frame_of_place, (uint64_t)caller << 32 | place);
        if (*id == 0) {
            *id = ++known->last_frame;
            TG_APPEND(batch->frames, (struct tg_frame){known->last_frame, caller, place});
        }
        caller = (uint32_t)*id;
    }
    return caller;
}

uint32_t tg_frame_of(struct tg_known_frames *known, const uint64_t *spots, size_t depth,
                     struct tg_batch *batch)
{
    if (known->frame_of_spot.count > MAX_KNOWN_FRAMES)
        tg_forget_frames(known);
    uint32_t frame = 0;
    for (size_t i = depth; i-- > 0;) {
        uint64_t *id = tg_map_add(&known->frame_of_spot, tg_hash_mix(frame, spots[i]));
        if (*id == 0)
            *id = add_callee(known, frame, spots[i], batch);
        frame = (uint32_t)*id;
    }
    return frame;
}

void tg_forget_frames(struct tg_known_frames *known)
{
    tg_map_clear(&known->frame_of_spot);
    tg_map_clear(&known->frame_of_place);
    tg_map_clear(&known->place_of_name);
}
