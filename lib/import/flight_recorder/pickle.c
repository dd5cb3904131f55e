/* Python's pickler puts every value into the memo, in case it comes again. So a first pass notes which ones
 * do, and the second keeps only those. */
#include "import/flight_recorder/pickle.h"

#include <errno.h>
#include <string.h>

#include "core/map.h"
#include "import/flight_recorder/pickle_opcodes.h"

static const char malformed[] = "its opcodes do not fit together";

struct machine {
    struct tg_values *values;
    struct tg_pickle_stream stream;
    TG_ARRAY(struct tg_value) stack;
    size_t charged_slots;
    size_t marks[TG_MAX_VALUE_DEPTH], mark_count; /* Each is the stack's height at a MARK. */
    struct tg_map memo_slots; /* It maps an index that is used again to its slot plus one. */
    TG_ARRAY(struct tg_value) memo;
    uint64_t memoized;
};

static void note_reference(struct machine *machine, struct tg_pickle_instruction instruction)
{
    if (instruction.action != TG_PICKLE_GET ||
        tg_map_find(&machine->memo_slots, (uint64_t)instruction.number))
        return;
    tg_map_add(&machine->memo_slots, (uint64_t)instruction.number);
    /* The map and the array may each be only a quarter or a half full. */
    tg_values_charge(machine->values, 4 * sizeof(struct tg_map_slot) + 2 * sizeof(struct tg_value));
}

static size_t floor_of_stack(const struct machine *machine)
{
    return machine->mark_count > 0 ? machine->marks[machine->mark_count - 1] : 0;
}

static void push(struct machine *machine, struct tg_value value)
{
    /* PyTorch pushes all entries before it appends any, so their placeholders must not pile up. */
    if (value.kind == TG_VALUE_TAKEN && machine->stack.count > floor_of_stack(machine) &&
        TG_LAST(machine->stack).kind == TG_VALUE_TAKEN)
        return;
    TG_APPEND(machine->stack, value);
    tg_values_charge(machine->values, (machine->stack.capacity - machine->charged_slots) * sizeof value);
    machine->charged_slots = machine->stack.capacity;
}

/* Finds the stack's index at which an instruction's operands begin. */
static bool find_operands(struct machine *machine, int64_t count, size_t *first)
{
    if (count == TG_UP_TO_MARK && machine->mark_count > 0)
        *first = machine->marks[--machine->mark_count];
    else if (count != TG_UP_TO_MARK && machine->stack.count - floor_of_stack(machine) >= (size_t)count)
        *first = machine->stack.count - (size_t)count;
    else
        return tg_values_fail(machine->values, malformed);
    return true;
}

static void move_operands(struct machine *machine, size_t first, struct tg_value container)
{
    for (size_t i = first; i < machine->stack.count; i++)
        tg_value_append(machine->values, container, machine->stack.items[i]);
    machine->stack.count = first;
}

static void make_tuple(struct machine *machine, int64_t count)
{
    size_t first = 0;
    if (!find_operands(machine, count, &first))
        return;
    struct tg_value tuple = tg_value_new_container(machine->values, TG_VALUE_LIST);
    move_operands(machine, first, tuple);
    push(machine, tuple);
}

static void fill(struct machine *machine, int64_t count, enum tg_value_kind kind)
{
    size_t first = 0;
    if (!find_operands(machine, count, &first))
        return;
    if (first == floor_of_stack(machine) || machine->stack.items[first - 1].kind != kind ||
        (kind == TG_VALUE_DICT && (machine->stack.count - first) % 2 != 0)) {
        tg_values_fail(machine->values, malformed);
        return;
    }
    struct tg_value container = machine->stack.items[first - 1];
    bool was_empty = tg_value_count(container) == 0;
    move_operands(machine, first, container);
    /* Picklers fill a dict of an entry's size at once. Offering a larger one for each batch would take
     * quadratic time. */
    if (kind == TG_VALUE_DICT && was_empty) {
        machine->stack.count--;
        push(machine, tg_value_offer(machine->values, container, machine->stream.offset));
    }
}

static void put(struct machine *machine, uint64_t index)
{
    machine->memoized++;
    uint64_t *slot = tg_map_find(&machine->memo_slots, index);
    if (machine->stack.count == floor_of_stack(machine) || (slot && *slot))
        tg_values_fail(machine->values, malformed);
    else if (slot)
        *slot = TG_APPEND(machine->memo, tg_value_share(TG_LAST(machine->stack))) + 1;
}

static void get(struct machine *machine, uint64_t index)
{
    const uint64_t *slot = tg_map_find(&machine->memo_slots, index);
    if (slot && *slot)
        push(machine,
             tg_value_repeat(machine->values, machine->memo.items[*slot - 1], machine->stream.offset));
    else
        tg_values_fail(machine->values, "it refers to a value that it has not stored");
}

static void execute(struct machine *machine, struct tg_pickle_instruction instruction)
{
    struct tg_values *values = machine->values;
    switch (instruction.action) {
    case TG_PICKLE_MARK:
        if (machine->mark_count == TG_COUNT(machine->marks))
            tg_values_fail(values, "its values are nested deeper than the limit of 32");
        else
            machine->marks[machine->mark_count++] = machine->stack.count;
        break;
    case TG_PICKLE_NONE:
        push(machine, (struct tg_value){TG_VALUE_NONE});
        break;
    case TG_PICKLE_INTEGER:
        push(machine, (struct tg_value){TG_VALUE_INTEGER, .integer = instruction.number});
        break;
    case TG_PICKLE_TEXT:
        push(machine, tg_value_new_text(values, machine->stream.text.items, machine->stream.text.count));
        break;
    case TG_PICKLE_LIST:
        push(machine, tg_value_new_container(values, TG_VALUE_LIST));
        break;
    case TG_PICKLE_DICT:
        push(machine, tg_value_new_container(values, TG_VALUE_DICT));
        break;
    case TG_PICKLE_TUPLE:
        make_tuple(machine, instruction.number);
        break;
    case TG_PICKLE_APPEND:
        fill(machine, instruction.number, TG_VALUE_LIST);
        break;
    case TG_PICKLE_SET_ITEMS:
        fill(machine, instruction.number, TG_VALUE_DICT);
        break;
    case TG_PICKLE_PUT:
        put(machine, (uint64_t)instruction.number);
        break;
    case TG_PICKLE_MEMOIZE:
        put(machine, machine->memoized);
        break;
    case TG_PICKLE_GET:
        get(machine, (uint64_t)instruction.number);
        break;
    default:
        break;
    }
}

static bool run_pass(struct machine *machine, const char *path,
                     void (*visit)(struct machine *, struct tg_pickle_instruction))
{
    struct tg_pickle_stream *stream = &machine->stream;
    *stream = (struct tg_pickle_stream){tg_input_open(path), machine->values};
    if (!stream->input)
        return tg_values_fail(machine->values, strerror(errno));
    for (struct tg_pickle_instruction instruction; tg_pickle_next(stream, &instruction);)
        visit(machine, instruction);
    machine->values->failed_at = stream->offset;
    tg_input_close(stream->input);
    free(stream->text.items);
    return !machine->values->failure;
}

struct tg_value tg_read_pickle(struct tg_values *values, const char *path)
{
    struct machine machine = {values};
    struct tg_value result = {TG_VALUE_NONE};
    if (run_pass(&machine, path, note_reference) && run_pass(&machine, path, execute)) {
        if (machine.stack.count != 1 || machine.mark_count > 0)
            tg_values_fail(values, malformed);
        else if (tg_value_admit(values, machine.stack.items[0], machine.stream.offset))
            result = machine.stack.items[--machine.stack.count];
    }
    for (size_t i = 0; i < machine.stack.count; i++)
        tg_value_release(values, machine.stack.items[i]);
    for (size_t i = 0; i < machine.memo.count; i++)
        tg_value_release(values, machine.memo.items[i]);
    free(machine.stack.items);
    free(machine.memo.items);
    tg_map_free(&machine.memo_slots);
    return result;
}
