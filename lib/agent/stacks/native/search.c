#include "agent/stacks/native/search.h"

#include "agent/stacks/native/machine.h"
#include "core/array.h"

enum {
    /* Arguments that were pushed for a call make a frame larger than its prologue says. */
    MAX_PUSHED_ARGUMENTS = 128,
    /* A chain that leaves the copy sooner than this has not proved itself. */
    MIN_CHECKED_FRAMES = 3,
    /* These bound the time of a search. Trying a return address is an effort of 1. */
    MAX_EFFORT = 64,
    FP_SEARCH_EFFORT = 8,
};

static struct tg_code caller_at(const struct tg_walk *walk, uint64_t return_address)
{
    return tg_code_around(walk->space, return_address - 1).end ? tg_code_at(walk->space, return_address - 1)
                                                               : (struct tg_code){0};
}

static bool calls(struct tg_code caller, struct tg_call_instruction call, struct tg_code callee)
{
    return call.target && call.target == callee.function && caller.module == callee.module;
}

/* A chain of stale frames breaks off, or it leads into the true
 * frame of `lost`, where a call of that function then seems to have called another. */
static bool chain_holds(const struct tg_walk *walk, struct tg_code lost, struct tg_code code,
                        struct tg_registers registers, bool may_recurse)
{
    for (size_t depth = 0; depth < TG_MAX_SPOTS; depth++) {
        bool is_lost_function = code.module == lost.module && code.function == lost.function;
        if (is_lost_function && !may_recurse)
            return false;
        enum tg_step result = tg_step(walk, &code.rule, &registers);
        if (result != TG_STEPPED)
            return result != TG_LOST;
        struct tg_code caller = caller_at(walk, registers.pc);
        if (!caller.module)
            return false;
        if (caller.rule.is_signal)
            return true;
        struct tg_call_instruction call = tg_call_before(&caller.module->file, caller.offset + 1);
        if (!call.exists || (calls(caller, call, lost) && !is_lost_function))
            return false;
        code = caller;
    }
    return true;
}

/* The frame pointer lies at least the prologue's frame above the stack pointer. Further up, as beyond an
 * array of variable length, only a call of this very function is evidence enough. Returns 0 if there is none.
 */
static uint64_t recover_fp(const struct tg_walk *walk, struct tg_code lost, struct tg_registers registers)
{
    if (!lost.function)
        return 0;
    uint64_t first =
        registers.sp + tg_fixed_frame_size(&lost.module->file, lost.function, lost.offset, lost.rule.pushed);
    first += -first % TG_FP_ALIGNMENT;
    for (uint64_t fp = first; fp - walk->start < walk->size; fp += TG_FP_ALIGNMENT) {
        struct tg_registers above = {registers.pc, registers.sp, fp};
        if (tg_step(walk, &lost.rule, &above) != TG_STEPPED)
            continue;
        struct tg_code caller = caller_at(walk, above.pc);
        if (!caller.module)
            continue;
        if (caller.rule.is_signal && fp == first)
            return fp;
        struct tg_call_instruction call = tg_call_before(&caller.module->file, caller.offset + 1);
        bool is_certain = calls(caller, call, lost);
        /* After a tail call, the call on the stack is that of another function. */
        bool is_plausible = call.exists && fp - first <= (call.target ? 0 : MAX_PUSHED_ARGUMENTS);
        if ((is_certain || is_plausible) && chain_holds(walk, lost, caller, above, is_certain || fp == first))
            return fp;
    }
    return 0;
}

static bool lacks_fp(const struct tg_code *code, const struct tg_registers *registers)
{
    return code->rule.cfa.base == TG_BASE_FP && !registers->fp;
}

enum tg_step tg_step_or_search(const struct tg_walk *walk, const struct tg_code *code,
                               struct tg_registers *registers)
{
    if (lacks_fp(code, registers))
        registers->fp = recover_fp(walk, *code, *registers);
    return tg_step(walk, &code->rule, registers);
}

/* The frames of a possible stack, from the innermost on. */
struct chain {
    struct tg_registers frames[TG_MAX_SPOTS];
    size_t count;
    size_t library_count; /* So many come before the first of the program's own code. */
    size_t joins_at; /* It goes on with this frame of the known chain, or else this is that one's count. */
};

/* A direct call may have led to another function by a tail call. That is not assumed of the program's own
 * code, since blaming the wrong one of its functions is the harm to avoid. */
static bool may_have_called(struct tg_code caller, struct tg_code callee)
{
    if (!caller.is_call || callee.module->owner != TG_OWN_CODE)
        return caller.is_call;
    struct tg_call_instruction call = tg_call_before(&caller.module->file, caller.offset + 1);
    return !call.target || calls(caller, call, callee);
}

/* Returns whether the chain holds up to the stack's end, or until it joins the known one. */
static bool follow(const struct tg_walk *walk, struct tg_registers registers, const struct chain *known,
                   struct chain *chain, int *effort)
{
    struct tg_code code = caller_at(walk, registers.pc);
    chain->count = chain->library_count = chain->joins_at = 0;
    if (!code.module || !code.is_call)
        return false;
    while (chain->count < TG_MAX_SPOTS) {
        while (chain->joins_at < known->count && known->frames[chain->joins_at].sp < registers.sp)
            chain->joins_at++;
        if (chain->joins_at < known->count && known->frames[chain->joins_at].sp == registers.sp)
            return true;
        if (chain->library_count == chain->count && code.module->owner != TG_OWN_CODE)
            chain->library_count++;
        chain->frames[chain->count++] = registers;
        if (lacks_fp(&code, &registers))
            *effort += FP_SEARCH_EFFORT;
        enum tg_step result = tg_step_or_search(walk, &code, &registers);
        if (result != TG_STEPPED) {
            chain->joins_at = known->count;
            return result == TG_OUTERMOST || (result == TG_BEYOND_COPY && chain->count >= MIN_CHECKED_FRAMES);
        }
        struct tg_code caller = caller_at(walk, registers.pc);
        if (!caller.module || !may_have_called(caller, code))
            return false;
        code = caller;
    }
    chain->joins_at = known->count;
    return true;
}

/* Any return address into the same library may be the true one. Where several chains hold, only the frames
 * that all of them share are certain. If they differ in the program's own code, nothing is. */
bool tg_search_caller(const struct tg_walk *walk, struct tg_registers *registers)
{
    struct tg_extent library = tg_code_around(walk->space, registers->pc);
    struct chain first, other;
    first.count = first.library_count = 0;
    size_t certain = 0;
    int effort = 0;
    for (uint64_t slot = registers->sp; slot - walk->start < walk->size; slot += sizeof slot) {
        struct tg_registers candidate = {tg_stack_word(walk, slot), slot + sizeof slot};
        if (!tg_extent_holds(library, candidate.pc))
            continue;
        if (++effort > MAX_EFFORT)
            return false;
        if (!follow(walk, candidate, &first, &other, &effort) || other.count == 0)
            continue;
        if (first.count == 0) {
            first = other;
            continue;
        }
        certain = TG_MAX(certain, other.joins_at);
        if (certain == first.count || certain > first.library_count || other.library_count < other.count)
            return false;
    }
    if (first.count > 0)
        *registers = first.frames[certain];
    return first.count > 0;
}
