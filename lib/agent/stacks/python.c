#include "agent/stacks/python.h"

#include "agent/stacks/native.h"
#include "agent/stacks/python/walk.h"

enum {
    VERSION_3_10 = 0x030a00f0,
    MAX_STARTING_FRAMES = 3, /* libc needs no more to start a process or a thread. */
};

struct tg_python {
    struct tg_symbol evaluator; /* It is the native function that runs Python code. */
    struct tg_python_walker walker;
};

static uint64_t version_in(struct tg_address_space *space, struct tg_remote_memory *memory)
{
    uint64_t variable = tg_find_symbol(space, "Py_Version").address;
    if (variable)
        return tg_remote_word(memory, variable);
    /* That variable came with 3.11, and this function with 3.10. */
    return tg_find_symbol(space, "PyIter_Send").address ? VERSION_3_10 : 0;
}

/* It reads only what is constant, so the interpreter need not be initialised yet. */
static bool recognise(struct tg_python *python, struct tg_address_space *space)
{
    struct tg_python_layout *layout = &python->walker.layout;
    struct tg_remote_memory *memory = &python->walker.memory;
    layout->runtime = tg_find_symbol(space, "_PyRuntime").address;
    if (!layout->runtime)
        return false;
    layout->code_type = tg_find_symbol(space, "PyCode_Type").address;
    python->evaluator = tg_find_symbol(space, "_PyEval_EvalFrameDefault");
    bool is_debug_build = tg_find_symbol(space, "_Py_NegativeRefcount").address;
    return layout->code_type && !is_debug_build &&
           tg_python_find_offsets(layout, version_in(space, memory), memory);
}

struct tg_python *tg_python_open(pid_t process)
{
    struct tg_python *python = tg_allocate(1, sizeof *python);
    struct tg_address_space *space = tg_address_space_open(process);
    python->walker.memory.process = process;
    bool is_known = recognise(python, space);
    tg_address_space_close(space);
    if (is_known)
        return python;
    tg_python_close(python);
    return NULL;
}

void tg_python_close(struct tg_python *python)
{
    if (python)
        tg_python_walker_free(&python->walker);
    free(python);
}

static bool is_evaluator(const struct tg_python *python, uint64_t spot)
{
    return spot - python->evaluator.spot < python->evaluator.size;
}

/* A program that has Python linked in is no interpreter as a whole. */
static bool is_interpreters(const struct tg_python *python, uint64_t spot)
{
    return is_evaluator(python, spot) || tg_owner_of_module(spot) == TG_INTERPRETER_CODE;
}

/* A walk that stops for its depth leaves its last frames without a place. They belong to the next evaluator.
 */
static void place_the_rest(const struct tg_python *python, const struct tg_stack *native,
                           struct tg_stack *frames)
{
    size_t placed = frames->depth;
    while (placed > 0 && frames->frame_ends[placed - 1] == UINT64_MAX)
        placed--;
    uint64_t after = placed > 0 ? frames->frame_ends[placed - 1] : 0;
    for (size_t i = 0; i + 1 < native->depth; i++)
        if (is_evaluator(python, native->spots[i]) && (i > 0 ? native->frame_ends[i - 1] : 1) > after)
            while (placed < frames->depth)
                frames->frame_ends[placed++] = native->frame_ends[i] - 1;
}

/* The native stack is older than the Python frames. Where the two disagree, the thread has moved on, and the
 * native frames from there inwards belong under other Python frames. Returns the first that still holds. */
static size_t first_lasting(const struct tg_python *python, const struct tg_stack *native,
                            const struct tg_stack *frames)
{
    size_t first = 0, next = 0;
    bool has_moved = false;
    for (size_t i = 0; i < native->depth && next < TG_MAX_SPOTS; i++) {
        size_t before = next;
        while (next < frames->depth && frames->frame_ends[next] < native->frame_ends[i])
            next++;
        /* The evaluator's cold part lies outside its symbol, and the end of the last frame is unknown. */
        bool evaluates = next > before, is_last = i + 1 == native->depth;
        if (evaluates ? !is_interpreters(python, native->spots[i])
                      : is_evaluator(python, native->spots[i]) && !is_last)
            has_moved = true;
        else if (evaluates && has_moved)
            first = i, has_moved = false;
    }
    return has_moved ? native->depth : first;
}

static void append(struct tg_stack *stack, const struct tg_stack *from, size_t index)
{
    if (stack->depth == TG_MAX_SPOTS)
        return;
    stack->spots[stack->depth] = from->spots[index];
    stack->frame_ends[stack->depth++] = from->frame_ends[index];
}

/* Only some native stacks reach as far as libc's first frames. Without those, all have the same root. */
static void drop_starting_frames(struct tg_stack *stack)
{
    size_t depth = stack->depth;
    while (depth > 0 && !tg_is_python_spot(stack->spots[depth - 1]) &&
           tg_owner_of_module(stack->spots[depth - 1]) == TG_LIBRARY_CODE)
        depth--;
    if (depth > 0 && tg_is_python_spot(stack->spots[depth - 1]) &&
        stack->depth - depth <= MAX_STARTING_FRAMES)
        stack->depth = depth;
}

bool tg_python_join(struct tg_python *python, pid_t thread, struct tg_stack *stack)
{
    struct tg_stack frames;
    if (!tg_python_walk(&python->walker, thread, stack->depth ? stack->frame_ends[stack->depth - 1] : 0,
                        &frames))
        return false;
    const struct tg_stack native = *stack;
    place_the_rest(python, &native, &frames);
    size_t next = stack->depth = 0;
    for (size_t i = first_lasting(python, &native, &frames); i < native.depth; i++) {
        while (next < frames.depth && frames.frame_ends[next] < native.frame_ends[i])
            append(stack, &frames, next++);
        if (!is_interpreters(python, native.spots[i]))
            append(stack, &native, i);
    }
    while (next < frames.depth)
        append(stack, &frames, next++);
    drop_starting_frames(stack);
    return true;
}
