/* Walks a copy of a stack from the innermost frame outwards, and notes a spot for each. */
#include "agent/stacks/native/machine.h"
#include "agent/stacks/native/search.h"

/* Without lines nothing tells one instruction of a function from the next, except the calls of the program's
 * own code, which can be resolved later. So there are few spots, however long the program runs. */
static uint64_t spot_of(struct tg_code code, bool is_call)
{
    bool is_exact =
        !code.function || tg_module_has_lines(code.module) || (is_call && code.module->owner == TG_OWN_CODE);
    return tg_spot_in(code.module, is_exact ? code.offset : code.function);
}

/* Assembly often has a table that is wrong, which shows in a return address that follows no call. */
static struct tg_code checked_caller(struct tg_address_space *space, const struct tg_code *callee,
                                     uint64_t pc)
{
    if (callee->rule.is_signal)
        return tg_code_at(space, pc);
    /* The return address itself can lie in the next line, or in the next function. */
    struct tg_code caller = tg_code_at(space, pc - 1);
    bool is_possible = caller.module && (caller.is_call || caller.rule.is_signal || !caller.module->file.elf);
    return is_possible ? caller : (struct tg_code){0};
}

/* A search takes long in a package as large as PyTorch, whose Python frames tell the caller anyway. */
static bool is_worth_a_search(const struct tg_module *module)
{
    return module->owner != TG_OWN_CODE && module->file.elf && !strstr(module->path, "-packages/");
}

void tg_unwind(struct tg_address_space *space, struct tg_registers registers, const void *copy, size_t size,
               struct tg_stack *stack)
{
    const struct tg_walk walk = {space, copy, registers.sp, size};
    tg_address_space_wake(space);
    stack->depth = 0;
    bool is_call = false, may_search = TG_CALL_PUSHES;
    for (struct tg_code code = tg_code_at(space, registers.pc), caller;
         code.module && stack->depth < TG_MAX_SPOTS; code = caller) {
        struct tg_registers before = registers;
        enum tg_step result = tg_step_or_search(&walk, &code, &registers);
        caller = result == TG_STEPPED ? checked_caller(space, &code, registers.pc) : (struct tg_code){0};
        if (!caller.module && (result == TG_STEPPED || result == TG_LOST)) {
            registers = before;
            if (may_search && is_worth_a_search(code.module) && tg_search_caller(&walk, &registers))
                caller = tg_code_at(space, registers.pc - 1);
            may_search = false;
        }
        stack->spots[stack->depth] = spot_of(code, is_call);
        stack->frame_ends[stack->depth++] = registers.sp;
        is_call = !code.rule.is_signal;
    }
}
