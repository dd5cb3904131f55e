#include "front/sites.h"

#include <unwind.h>

#include "core/map.h"

/* The table has one word for each fact, so that threads can share it without a lock:
 *
 *     | key (40 bits) | the frame's size (12 bits) | the slot of its return address (12 bits) |
 *
 * Both count words from the frame's stack pointer. A site that the unwinder has confirmed has only a key. */
enum {
    TABLE_SIZE = 4096,
    MAX_PROBES = 8,
    FIELD_BITS = 12,
    KEY_SHIFT = 2 * FIELD_BITS,
    FIELD_MASK = (1 << FIELD_BITS) - 1,
    VARIABLE_SIZE = FIELD_MASK,
    MAX_FRAME_WORDS = 512,
    MAX_FRAMES = 16,
};

#ifdef __aarch64__
/* The return address may be signed in its upper bits, and lies at the bottom of its frame. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#define FIRST_POSSIBLE_SLOT(size) 0
#else
#define ADDRESS_MASK UINT64_MAX
#define FIRST_POSSIBLE_SLOT(size) ((size)-1)
#endif

struct tg_binding tg_bindings[TG_MAX_BINDINGS + 1];
static _Atomic uint64_t table[TABLE_SIZE];

void tg_add_binding(const struct dl_phdr_info *object)
{
    for (const Elf64_Phdr *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || tg_is_in_binding(start))
            continue;
        struct tg_binding *unused = tg_bindings;
        while (unused->size)
            unused++;
        if (unused == tg_bindings + TG_MAX_BINDINGS)
            return;
        unused->start = start;
        unused->size = segment->p_memsz;
    }
}

static uint64_t key_of(uintptr_t address, uintptr_t callee)
{
    return (address ^ callee << 20) * UINT64_C(0x9e3779b97f4a7c15) >> KEY_SHIFT | 1;
}

static _Atomic uint64_t *slot_of(uint64_t key, size_t probe)
{
    return &table[((key >> (64 - KEY_SHIFT - FIELD_BITS)) + probe) % TABLE_SIZE];
}

TG_INLINE uint64_t recall(uint64_t key)
{
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        uint64_t fact = atomic_load_explicit(slot_of(key, probe), memory_order_relaxed);
        if (fact >> KEY_SHIFT == key || fact == 0)
            return fact;
    }
    return 0;
}

/* A full table forgets, and the unwinder is then asked again. */
static void remember(uint64_t key, uint64_t size, uint64_t slot)
{
    size_t probe = 0;
    while (probe + 1 < MAX_PROBES && *slot_of(key, probe) != 0 && *slot_of(key, probe) >> KEY_SHIFT != key)
        probe++;
    *slot_of(key, probe) = key << KEY_SHIFT | size << FIELD_BITS | slot;
}

static uint64_t size_in(uint64_t fact)
{
    return fact >> FIELD_BITS & FIELD_MASK;
}

/* A frame that has been seen with two sizes has an array of variable length, and is always unwound. */
static void learn_frame(struct tg_caller frame, struct tg_caller above)
{
    uint64_t key = key_of(frame.address, 0), known = recall(key),
             size = (uint64_t)(above.stack - frame.stack);
    bool is_fixed = size > 0 && size <= MAX_FRAME_WORDS && (!known || size_in(known) == size);
    uint64_t slot = FIRST_POSSIBLE_SLOT(size);
    while (is_fixed && slot < size && (frame.stack[slot] & ADDRESS_MASK) != above.address)
        slot++;
    if (is_fixed && slot < size)
        remember(key, size, slot);
    else
        remember(key, VARIABLE_SIZE, 0);
}

struct search {
    struct tg_caller frame; /* It is the last frame of a binding, once `has_begun` is set. */
    bool has_begun;
    int depth;
    uintptr_t site;
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument)
{
    struct search *search = argument;
    struct tg_caller here = {_Unwind_GetIP(context), tg_map_pointer(_Unwind_GetCFA(context))};
    if (search->has_begun) {
        learn_frame(search->frame, here);
        if (!tg_is_in_binding(here.address)) {
            remember(key_of(here.address, search->frame.address), 0, 0);
            search->site = here.address;
            return _URC_END_OF_STACK;
        }
        search->frame = here;
    } else if (here.address == search->frame.address) {
        search->has_begun = true;
        /* The sizes would be of no use if the compiler and the unwinder differed on where a frame ends. */
        if (here.stack != search->frame.stack)
            return _URC_END_OF_STACK;
    }
    return ++search->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

__attribute__((noinline, cold)) static uintptr_t unwind_to_site(struct tg_caller caller)
{
    struct search search = {caller};
    _Unwind_Backtrace(visit_frame, &search);
    return search.site;
}

/* A frame of a new size would yield any word. So only a site that the unwinder has seen is believed. */
uintptr_t tg_site_beyond_bindings(struct tg_caller caller)
{
    struct tg_caller frame = caller;
    for (;;) {
        uint64_t fact = recall(key_of(frame.address, 0)), size = size_in(fact);
        if (size == 0 || size == VARIABLE_SIZE)
            break;
        struct tg_caller above = {frame.stack[fact & FIELD_MASK] & ADDRESS_MASK, frame.stack + size};
        if (recall(key_of(above.address, frame.address)))
            return above.address;
        frame = above;
    }
    return unwind_to_site(caller);
}
