#include "agent/stacks/native/rules.h"

#include <dwarf.h>

#include "agent/stacks/native/machine.h"
#include "core/array.h"

static const struct tg_formula unknown;

static struct tg_formula sum(enum tg_base base, int64_t offset)
{
    return offset == (int32_t)offset ? (struct tg_formula){(int32_t)offset, (uint8_t)base} : unknown;
}

static struct tg_formula register_plus(uint64_t number, int64_t offset, uint64_t pc)
{
    switch (number) {
    case TG_DWARF_SP:
        return sum(TG_BASE_SP, offset);
    case TG_DWARF_FP:
        return sum(TG_BASE_FP, offset);
    case TG_DWARF_PC: /* The rule of a PLT asks for the low bits, which loading does not change. */
        return sum(TG_BASE_ZERO, (int64_t)pc + offset);
    default:
        return unknown;
    }
}

static struct tg_formula combine(uint8_t operation, struct tg_formula left, struct tg_formula right)
{
    if (left.in_memory || right.in_memory || right.base != TG_BASE_ZERO)
        return unknown;
    if (operation == DW_OP_plus)
        return sum(left.base, (int64_t)left.offset + right.offset);
    if (left.base != TG_BASE_ZERO)
        return unknown;
    if (operation == DW_OP_and)
        return sum(TG_BASE_ZERO, left.offset & right.offset);
    if (operation == DW_OP_ge)
        return sum(TG_BASE_ZERO, left.offset >= right.offset);
    if (operation == DW_OP_shl && right.offset >= 0 && right.offset < 32)
        return sum(TG_BASE_ZERO, left.offset * (INT64_C(1) << right.offset));
    return unknown;
}

static struct tg_formula word_at(struct tg_formula address)
{
    return address.in_memory ? unknown : (struct tg_formula){address.offset, address.base, true};
}

/* This knows the expressions of compilers, of PLTs and of signal frames. */
static struct tg_formula evaluate(const Dwarf_Op *operations, size_t count, uint64_t pc)
{
    struct tg_formula stack[8];
    size_t depth = 0;
    for (const Dwarf_Op *op = operations; count-- > 0; op++) {
        if (depth == TG_COUNT(stack))
            return unknown;
        if (op->atom == DW_OP_call_frame_cfa)
            stack[depth++] = sum(TG_BASE_CFA, 0);
        else if (op->atom == DW_OP_bregx)
            stack[depth++] = register_plus(op->number, (int64_t)op->number2, pc);
        else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
            stack[depth++] = register_plus(op->atom - DW_OP_breg0, (int64_t)op->number, pc);
        else if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
            stack[depth++] = sum(TG_BASE_ZERO, op->atom - DW_OP_lit0);
        else if (op->atom == DW_OP_plus_uconst && depth > 0)
            stack[depth - 1] = combine(DW_OP_plus, stack[depth - 1], sum(TG_BASE_ZERO, (int64_t)op->number));
        else if (op->atom == DW_OP_deref && depth > 0)
            stack[depth - 1] = word_at(stack[depth - 1]);
        else if (depth > 1) {
            depth--;
            stack[depth - 1] = combine(op->atom, stack[depth - 1], stack[depth]);
        } else
            return unknown;
    }
    return depth > 0 ? stack[depth - 1] : unknown;
}

/* `unchanged` is the register itself. One that the caller does not have is given as zero. */
static struct tg_formula callers_register(Dwarf_Frame *frame, int number, enum tg_base unchanged, uint64_t pc)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, storage, &operations, &count) != 0)
        return unknown;
    if (count == 0)
        return sum(operations ? TG_BASE_ZERO : unchanged, 0);
    if (operations[count - 1].atom == DW_OP_stack_value)
        return evaluate(operations, count - 1, pc);
    return word_at(evaluate(operations, count, pc));
}

static uint16_t pushed_below_fp(Dwarf_Frame *frame, struct tg_formula cfa)
{
    int32_t lowest = 0;
    for (int number = 0; number < TG_DWARF_PC; number++) {
        struct tg_formula saved = callers_register(frame, number, TG_BASE_UNKNOWN, 0);
        if (saved.in_memory && saved.base == TG_BASE_CFA && !cfa.in_memory)
            lowest = TG_MIN(lowest, saved.offset + cfa.offset);
        else if (saved.in_memory && saved.base == TG_BASE_FP)
            lowest = TG_MIN(lowest, saved.offset);
    }
    return (uint16_t)-lowest;
}

static struct tg_unwind_rule rule_of(Dwarf_Frame *frame, uint64_t pc)
{
    struct tg_unwind_rule rule = {0};
    Dwarf_Op *operations;
    size_t count;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &rule.is_signal);
    if (return_register < 0 || dwarf_frame_cfa(frame, &operations, &count) != 0)
        return rule;
    rule.cfa = evaluate(operations, count, pc);
    rule.return_address = callers_register(frame, return_register, TG_BASE_LR, pc);
    rule.fp = callers_register(frame, TG_DWARF_FP, TG_BASE_FP, pc);
    rule.is_outermost = rule.return_address.base == TG_BASE_ZERO;
    if (rule.cfa.base == TG_BASE_FP)
        rule.pushed = pushed_below_fp(frame, rule.cfa);
    return rule;
}

struct tg_unwind_rule tg_unwind_rule_at(struct tg_module *module, uint64_t offset)
{
    struct tg_unwind_rule rule = {0};
    Dwarf_Frame *frame;
    pthread_mutex_lock(&module->cfi_lock);
    if (module->cfi && dwarf_cfi_addrframe(module->cfi, offset, &frame) == 0) {
        rule = rule_of(frame, offset);
        free(frame);
    }
    pthread_mutex_unlock(&module->cfi_lock);
    return rule;
}
