#include "agent/stacks/native/walk.h"

#include "agent/stacks/native/machine.h"

/* Returns 0 for a value that is unknown. */
static uint64_t value_of(const struct tg_walk *walk, struct tg_formula formula,
                         const uint64_t bases[TG_BASE_COUNT])
{
    if (bases[formula.base] == 0)
        return 0;
    uint64_t value = bases[formula.base] + (int64_t)formula.offset;
    return formula.in_memory ? tg_stack_word(walk, value) : value;
}

enum tg_step tg_step(const struct tg_walk *walk, const struct tg_unwind_rule *rule,
                     struct tg_registers *registers)
{
    uint64_t bases[TG_BASE_COUNT] = {
        [TG_BASE_SP] = registers->sp, [TG_BASE_FP] = registers->fp, [TG_BASE_LR] = registers->lr};
    uint64_t cfa = bases[TG_BASE_CFA] = value_of(walk, rule->cfa, bases);
    if (cfa < registers->sp || (cfa == registers->sp && rule->return_address.base != TG_BASE_LR))
        return rule->is_outermost ? TG_OUTERMOST : TG_LOST;
    uint64_t fp = value_of(walk, rule->fp, bases);
    *registers =
        (struct tg_registers){value_of(walk, rule->return_address, bases) & TG_ADDRESS_MASK, cfa, fp};
    if (rule->is_outermost)
        return TG_OUTERMOST;
    if (registers->pc)
        return TG_STEPPED;
    return cfa - walk->start > walk->size ? TG_BEYOND_COPY : TG_LOST;
}
