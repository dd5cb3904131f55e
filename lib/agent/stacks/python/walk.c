#include "agent/stacks/python/walk.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ATTEMPTS = 6,
    TOO_DEEP = 1,
    MAX_KNOWN_THREADS = 1024,
    MAX_STATES = 4096, /* This many interpreters and thread states are searched. */
    MAX_STEPS = 4 * TG_MAX_SPOTS,
    PTHREAD_SIZE = 4096, /* glibc's struct pthread is smaller, and two of them are further apart. */
    OWNED_BY_C = 3,      /* From 3.12, a frame with this owner or a higher one lies on the C stack. */
    TAG_BITS = 3,        /* From 3.14, a frame's reference to its code has these. */
};

struct known_thread {
    uint64_t state, root;
    struct tg_trail trail;
};

/* A thread's innermost frame and, up to 3.12, the struct that the innermost evaluation has on the C stack. */
struct top {
    uint64_t frame, c_frame;
};

/* Returns an address within the thread's struct pthread, or 0. glibc gives each thread's to the kernel.
 *
 * A thread state has the kernel's id too, but not in 3.10, and early 3.11 leaves it stale after a fork. */
static uint64_t find_pthread(pid_t thread)
{
    void *head;
    size_t size;
    return syscall(SYS_get_robust_list, thread, &head, &size) == 0 ? (uintptr_t)head : 0;
}

/* It has no frame if the state is another thread's. */
static struct top read_top(struct tg_python_walker *walker, uint64_t state, uint64_t pthread)
{
    const struct tg_python_offsets *at = &walker->layout.at;
    struct tg_remote_memory *memory = &walker->memory;
    struct top top = {0};
    if (!state || pthread - tg_remote_word(memory, state + at->thread_pthread) >= PTHREAD_SIZE)
        return top;
    top.c_frame = at->thread_c_frame ? tg_remote_word(memory, state + at->thread_c_frame) : 0;
    top.frame =
        tg_remote_word(memory, at->thread_frame ? state + at->thread_frame : top.c_frame + at->c_frame_frame);
    return top;
}

static struct top find_top(struct tg_python_walker *walker, struct known_thread *thread, uint64_t pthread)
{
    const struct tg_python_offsets *at = &walker->layout.at;
    struct tg_remote_memory *memory = &walker->memory;
    struct top top = read_top(walker, thread->state, pthread);
    if (top.frame)
        return top;
    int left = MAX_STATES;
    for (uint64_t interpreter = tg_remote_word(memory, walker->layout.runtime + at->runtime_interpreters);
         interpreter && left-- > 0; interpreter = tg_remote_word(memory, interpreter + at->interpreter_next))
        for (uint64_t state = tg_remote_word(memory, interpreter + at->interpreter_threads);
             state && left-- > 0; state = tg_remote_word(memory, state + at->thread_next)) {
            top = read_top(walker, state, pthread);
            if (top.frame) {
                thread->state = state;
                return top;
            }
        }
    return top;
}

struct frame {
    uint64_t previous, code, instruction;
    uint8_t owner;
    bool is_entry; /* Up to 3.11, it is the outermost frame of its evaluation. */
};

static bool read_frame(struct tg_python_walker *walker, uint64_t address, struct frame *frame)
{
    const struct tg_python_offsets *at = &walker->layout.at;
    char head[TG_PY_LARGEST_HEAD];
    size_t last = TG_MAX(TG_MAX(at->frame_previous, at->frame_code), at->frame_instruction);
    if (address % sizeof(uint64_t) != 0 ||
        !tg_remote_read(&walker->memory, address, head,
                        TG_MAX(last + sizeof(uint64_t), at->frame_owner + 1U)))
        return false;
    memcpy(&frame->previous, head + at->frame_previous, sizeof frame->previous);
    memcpy(&frame->code, head + at->frame_code, sizeof frame->code);
    memcpy(&frame->instruction, head + at->frame_instruction, sizeof frame->instruction);
    frame->code &= ~(uint64_t)TAG_BITS;
    frame->owner = (uint8_t)head[at->frame_owner];
    frame->is_entry = at->frame_is_entry ? head[at->frame_is_entry] != 0 : walker->layout.minor == 10;
    return true;
}

/* Says that the frames from `*placed` on are evaluated at this address of the C stack. */
static void place(struct tg_stack *frames, size_t *placed, uint64_t address)
{
    while (*placed < frames->depth)
        frames->frame_ends[(*placed)++] = address;
}

static uint64_t next_c_frame(struct tg_python_walker *walker, uint64_t c_frame, uint64_t reach)
{
    uint64_t next =
        c_frame < reach ? tg_remote_word(&walker->memory, c_frame + walker->layout.at.c_frame_previous) : 0;
    return next > c_frame ? next : UINT64_MAX;
}

/* Returns the outermost frame's address, TOO_DEEP, or 0 if the frames make no sense. */
static uint64_t follow(struct tg_python_walker *walker, struct top top, uint64_t reach,
                       struct tg_stack *frames)
{
    size_t placed = frames->depth = 0;
    uint64_t address = top.frame, milestone = 0;
    for (unsigned step = 1; frames->depth < TG_MAX_SPOTS; step++) {
        struct frame frame;
        if (step > MAX_STEPS || address == milestone || !read_frame(walker, address, &frame))
            return 0;
        /* A circle leads back to a milestone, since they lie ever further apart. */
        if ((step & (step - 1)) == 0)
            milestone = address;
        bool is_on_c_stack = walker->layout.minor >= 12 && frame.owner >= OWNED_BY_C;
        if (is_on_c_stack) {
            place(frames, &placed, address);
        } else if (frame.code || frames->depth > 0) { /* A frame that has just returned may have no code. */
            uint64_t spot = tg_spot_of_instruction(&walker->codes, &walker->layout, &walker->memory,
                                                   frame.code, frame.instruction);
            if (spot == TG_NO_CODE)
                return 0;
            if (spot != TG_SHIM_CODE)
                frames->spots[frames->depth++] = spot;
        }
        if (frame.is_entry) {
            place(frames, &placed, top.c_frame);
            top.c_frame = next_c_frame(walker, top.c_frame, reach);
        }
        /* A generator that has just yielded has lost its caller, and must not pass for a whole stack. */
        if (!frame.previous)
            return frames->depth > 0 && (is_on_c_stack || (frame.is_entry && frame.owner == 0)) ? address : 0;
        address = frame.previous;
    }
    place(frames, &placed, UINT64_MAX);
    return TOO_DEEP;
}

static void forget_threads(struct tg_python_walker *walker)
{
    for (size_t i = 0; i < walker->threads.capacity; i++)
        if (walker->threads.slots[i].used)
            free(tg_map_pointer(walker->threads.slots[i].value));
    tg_map_free(&walker->threads);
}

static struct known_thread *know_thread(struct tg_python_walker *walker, pid_t thread)
{
    if (walker->threads.count >= MAX_KNOWN_THREADS)
        forget_threads(walker);
    uint64_t *known = tg_map_add(&walker->threads, (uint64_t)thread);
    if (!*known)
        *known = (uintptr_t)tg_allocate(1, sizeof(struct known_thread));
    return tg_map_pointer(*known);
}

bool tg_python_walk(struct tg_python_walker *walker, pid_t thread, uint64_t reach, struct tg_stack *frames)
{
    uint64_t pthread = find_pthread(thread);
    if (!pthread)
        return false;
    struct known_thread *known = know_thread(walker, thread);
    uint64_t last_root = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        tg_remote_begin(&walker->memory, &known->trail);
        struct top top = find_top(walker, known, pthread);
        if (!top.frame)
            return false;
        /* Stale memory can look like the end of the stack, so a new end must be seen twice. */
        uint64_t root = follow(walker, top, reach, frames);
        if (root && (root == known->root || root == last_root)) {
            known->root = root;
            return true;
        }
        last_root = root ? root : last_root;
    }
    return false;
}

void tg_python_walker_free(struct tg_python_walker *walker)
{
    forget_threads(walker);
    tg_python_codes_free(&walker->codes);
}
