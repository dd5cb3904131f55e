/* Walks a copy of a stack by cached rules. A blocked thread does not show its frame pointer, which code built
 * with -O0 needs, so that is found again from the stack's contents where this is safe. */
#include <string.h>

#include "agent/stacks/native/machine.h"
#include "agent/stacks/native/space.h"

enum {
    /* Arguments that were pushed for a call make a frame larger than its prologue says. */
    MAX_PUSHED_ARGUMENTS = 128,
};

struct walk {
    struct tg_address_space *space;
    const uint8_t *copy;
    uint64_t start, size;
};

enum step {
    STEPPED,
    OUTERMOST,
    BEYOND_COPY,
    LOST,
};

/* Returns 0 for a value that is unknown. */
static uint64_t value_of(const struct walk *walk, struct tg_formula formula,
                         const uint64_t bases[TG_BASE_COUNT])
{
    if (bases[formula.base] == 0)
        return 0;
    uint64_t value = bases[formula.base] + (int64_t)formula.offset, at = value - walk->start;
    if (!formula.in_memory)
        return value;
    if (at >= walk->size || walk->size - at < sizeof value)
        return 0;
    memcpy(&value, walk->copy + at, sizeof value);
    return value;
}

/* Turns a frame's registers into its caller's. The stack pointer moves on whenever the frame's end is known.
 */
static enum step step(const struct walk *walk, const struct tg_unwind_rule *rule,
                      struct tg_registers *registers)
{
    uint64_t bases[TG_BASE_COUNT] = {
        [TG_BASE_SP] = registers->sp, [TG_BASE_FP] = registers->fp, [TG_BASE_LR] = registers->lr};
    uint64_t cfa = bases[TG_BASE_CFA] = value_of(walk, rule->cfa, bases);
    if (cfa < registers->sp || (cfa == registers->sp && rule->return_address.base != TG_BASE_LR))
        return rule->is_outermost ? OUTERMOST : LOST;
    uint64_t fp = value_of(walk, rule->fp, bases);
    *registers =
        (struct tg_registers){value_of(walk, rule->return_address, bases) & TG_ADDRESS_MASK, cfa, fp};
    if (rule->is_outermost)
        return OUTERMOST;
    if (registers->pc)
        return STEPPED;
    return cfa - walk->start > walk->size ? BEYOND_COPY : LOST;
}

static struct tg_code caller_at(const struct walk *walk, uint64_t return_address)
{
    return tg_is_known_code(walk->space, return_address - 1) ? tg_code_at(walk->space, return_address - 1)
                                                             : (struct tg_code){0};
}

static bool calls(struct tg_code caller, struct tg_call_instruction call, struct tg_code callee)
{
    return call.target && call.target == callee.function && caller.module == callee.module;
}

/* Stacks are full of the remains of earlier calls. A chain of those breaks off, or it leads into the true
 * frame of `lost`, where a call of that function then seems to have called another. */
static bool chain_holds(const struct walk *walk, struct tg_code lost, struct tg_code code,
                        struct tg_registers registers, bool may_recurse)
{
    for (size_t depth = 0; depth < TG_MAX_SPOTS; depth++) {
        bool is_lost_function = code.module == lost.module && code.function == lost.function;
        if (is_lost_function && !may_recurse)
            return false;
        enum step result = step(walk, &code.rule, &registers);
        if (result != STEPPED)
            return result != LOST;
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
static uint64_t recover_fp(const struct walk *walk, struct tg_code lost, struct tg_registers registers)
{
    if (!lost.function)
        return 0;
    uint64_t first =
        registers.sp + tg_fixed_frame_size(&lost.module->file, lost.function, lost.offset, lost.rule.pushed);
    first += -first % TG_FP_ALIGNMENT;
    for (uint64_t fp = first; fp - walk->start < walk->size; fp += TG_FP_ALIGNMENT) {
        struct tg_registers above = {registers.pc, registers.sp, fp};
        if (step(walk, &lost.rule, &above) != STEPPED)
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

/* Without lines nothing tells one instruction of a function from the next, except the calls of the program's
 * own code, which can be resolved later. So there are few spots, however long the program runs. */
static uint64_t spot_of(struct tg_code code, bool is_call)
{
    bool is_exact =
        !code.function || tg_module_has_lines(code.module) || (is_call && code.module->owner == TG_OWN_CODE);
    return tg_spot_in(code.module, is_exact ? code.offset : code.function);
}

void tg_unwind(struct tg_address_space *space, struct tg_registers registers, const void *copy, size_t size,
               struct tg_stack *stack)
{
    const struct walk walk = {space, copy, registers.sp, size};
    tg_address_space_wake(space);
    stack->depth = 0;
    bool is_call = false;
    for (enum step result = STEPPED; result == STEPPED && stack->depth < TG_MAX_SPOTS;) {
        /* A return address can lie in the next line, or in the next function. */
        struct tg_code code = tg_code_at(space, is_call ? registers.pc - 1 : registers.pc);
        if (!code.module)
            break;
        if (code.rule.cfa.base == TG_BASE_FP && !registers.fp)
            registers.fp = recover_fp(&walk, code, registers);
        result = step(&walk, &code.rule, &registers);
        stack->spots[stack->depth] = spot_of(code, is_call);
        stack->frame_ends[stack->depth++] = registers.sp;
        is_call = !code.rule.is_signal;
    }
}
