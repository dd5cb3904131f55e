#include "import/chrome/calls.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/keywords.h"
#include "core/text.h"
#include "import/chrome/hccl.h"
#include "import/groups.h"
#include "import/text.h"
#include "store/schema.h"

/* A larger tensor is ignored, so that its size in bytes cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 50)

const struct tg_file_call tg_unknown_call = {TG_NONE, TG_NONE, TG_NONE, TG_NONE, TG_NONE,
                                             TG_NONE, TG_NONE, TG_NONE, TG_NONE};

/* Takes a type's name as torch, C++ or HCCL writes it. Returns 0 for an unknown one. */
static int64_t element_size(const char *type)
{
    static const struct tg_keyword keywords[] = {{"complexdouble", 16},
                                                 {"complexfloat", 8},
                                                 {"complexc10half", 4},
                                                 {"complexhalf", 4},
                                                 {"float8", 1},
                                                 {"float4", 1},
                                                 {"fp8", 1},
                                                 {"128", 16},
                                                 {"64", 8},
                                                 {"32", 4},
                                                 {"16", 2},
                                                 {"8", 1},
                                                 {"double", 8},
                                                 {"long", 8},
                                                 {"half", 2},
                                                 {"short", 2},
                                                 {"char", 1},
                                                 {"byte", 1},
                                                 {"bool", 1},
                                                 {"float", 4},
                                                 {"int", 4}};
    return TG_MAX(tg_find_keyword(type, ",", keywords, TG_COUNT(keywords)), 0);
}

static void set_bytes(struct tg_file_call *call, int64_t elements, const char *type)
{
    if (elements > 0 && elements <= MAX_ELEMENTS && element_size(type) > 0)
        call->bytes = elements * element_size(type);
}

/* Reads shapes such as "[[4, 8], [16]]". Returns the elements of all tensors, and notes those of the first.
 */
static int64_t read_shapes(struct tg_file_call *call, const char *shapes)
{
    int64_t all = 0, product = TG_NONE, first = TG_NONE, extent;
    for (const char *at = shapes; *at;) {
        if (tg_take_number(&at, MAX_ELEMENTS, &extent)) {
            if (product == TG_NONE || __builtin_mul_overflow(product, extent, &product))
                return TG_NONE;
            continue;
        }
        if (*at == ']' && product != TG_NONE) {
            first = first == TG_NONE ? product : first;
            if (__builtin_add_overflow(all, product, &all))
                return TG_NONE;
        }
        product = *at == '[' ? 1 : *at == ']' ? TG_NONE : product;
        at++;
    }
    call->elements = first;
    return all;
}

static uint32_t add_named_group(const struct tg_document *document, struct tg_rank_trace *rank_trace,
                                const struct tg_file_record *record, uint64_t name)
{
    const struct tg_interned *interned = &document->interned;
    struct tg_group group = {.id = name,
                             .size = tg_record_integer(record, interned, TG_STRING_GROUP_SIZE, TG_NONE),
                             .library = TG_LIBRARY_PROCESS_GROUP,
                             .may_be_world = true};
    tg_group_parse_members(&group, tg_record_string(record, interned, TG_STRING_GROUP_RANKS));
    if (group.rank_ranges.count == 0)
        tg_group_parse_members(&group, tg_document_name(document, &document->group_ranks, name));
    int64_t first = tg_record_integer(record, interned, TG_STRING_RANK_START, TG_NONE),
            stride = tg_record_integer(record, interned, TG_STRING_RANK_STRIDE, TG_NONE);
    if (group.rank_ranges.count == 0 && first >= 0 && first < TG_MAX_RANKS && stride > 0 &&
        stride < TG_MAX_RANKS && group.size > 1 && group.size <= TG_MAX_RANKS &&
        first + stride * (group.size - 1) < TG_MAX_RANKS)
        TG_APPEND(group.rank_ranges,
                  (struct tg_rank_range){(int32_t)first, (int32_t)stride, (int32_t)group.size});
    return tg_rank_trace_add_group(rank_trace, group);
}

static void read_group(struct tg_file_call *call, const struct tg_document *document,
                       struct tg_rank_trace *rank_trace, const struct tg_file_record *record)
{
    const struct tg_interned *interned = &document->interned;
    const char *name = tg_record_string(record, interned, TG_STRING_GROUP_NAME);
    int64_t id = tg_record_integer(record, interned, TG_STRING_GROUP_NAME,
                                   tg_record_integer(record, interned, TG_STRING_GROUP_ID, TG_NONE));
    char digits[24];
    if (!*name && id != TG_NONE)
        name = snprintf(digits, sizeof digits, "%" PRId64, id) > 0 ? digits : name;
    if (*name || tg_record_integer(record, interned, TG_STRING_GROUP_SIZE, 0) > 0)
        call->group = add_named_group(document, rank_trace, record, tg_text_key(name));
}

void tg_call_from_parameters(struct tg_file_call *call, const struct tg_document *document,
                             struct tg_rank_trace *rank_trace, const struct tg_file_record *record)
{
    const struct tg_interned *interned = &document->interned;
    struct tg_file_call found = tg_unknown_call;
    found.kind = tg_operation_in_name(tg_record_string(record, interned, TG_STRING_COLLECTIVE_NAME));
    read_group(&found, document, rank_trace, record);
    int64_t in = tg_record_integer(record, interned, TG_STRING_IN_ELEMENTS, 0),
            out = tg_record_integer(record, interned, TG_STRING_OUT_ELEMENTS, 0);
    set_bytes(&found, in <= 0 || (found.kind == TG_SCATTER && out > 0) ? out : in,
              tg_record_string(record, interned, TG_STRING_DTYPE));
    /* A message's number counts all messages of its rank, so its peer has another number, and it is of no
     * use. */
    if (found.kind == TG_SEND || found.kind == TG_RECEIVE)
        found.peer = tg_record_integer(
            record, interned, found.kind == TG_SEND ? TG_STRING_DESTINATION_RANK : TG_STRING_SOURCE_RANK,
            TG_NONE);
    else if (found.kind != TG_NONE)
        found.number = TG_MAX(tg_record_integer(record, interned, TG_STRING_SEQ, TG_NONE), TG_NONE);
    tg_call_complete(&found, call);
    *call = found;
}

static int64_t concrete_input(const char *inputs, int position)
{
    int64_t value = TG_NONE;
    for (; inputs && position > 0; position--)
        inputs = strchr(inputs + 1, ',');
    if (inputs) {
        inputs += strspn(inputs, ", \"");
        tg_take_number(&inputs, INT32_MAX, &value);
    }
    return value;
}

void tg_call_from_operator(struct tg_file_call *call, const struct tg_interned *interned,
                           const struct tg_file_record *record)
{
    /* This is the position of the peer or the root among the operator's arguments. A tag follows the peer. */
    static const int positions[TG_OPERATION_KIND_COUNT] = {
        [TG_SEND] = 2,   [TG_RECEIVE] = 2, [TG_BROADCAST] = 2,
        [TG_REDUCE] = 3, [TG_GATHER] = 3,  [TG_SCATTER] = 3};
    const char *name = tg_record_text(record, interned, record->name);
    const char *inputs = tg_record_string(record, interned, TG_STRING_CONCRETE_INPUTS);
    call->kind = tg_operation_in_name(name);
    const char *shapes = tg_record_string(record, interned, TG_STRING_INPUT_DIMS);
    if ((call->kind == TG_ALL_REDUCE || call->kind == TG_BROADCAST) && tg_starts_with(shapes, "[[["))
        read_shapes(call, shapes);
    if (call->kind == TG_NONE || !positions[call->kind] || !*inputs || strstr(name, "any_source"))
        return;
    call->peer_comm_rank = concrete_input(inputs, positions[call->kind]);
    if (tg_operation_pattern(call->kind) == TG_PATTERN_MESSAGE)
        call->tag = concrete_input(inputs, positions[call->kind] + 1);
}

void tg_call_from_range(struct tg_file_call *call, const struct tg_interned *interned,
                        const struct tg_file_record *record)
{
    const char *name = tg_record_text(record, interned, record->name);
    struct tg_file_call found = tg_unknown_call;
    found.kind = tg_operation_in_name(name);
    int64_t all = read_shapes(&found, tg_record_string(record, interned, TG_STRING_INPUT_DIMS));
    set_bytes(&found, found.kind == TG_SCATTER ? found.elements : all,
              tg_record_string(record, interned, TG_STRING_INPUT_TYPE));
    /* The titles of messages read "nccl:send 0->1" and "nccl:recv 1<-0". */
    const char *arrow = strstr(name, found.kind == TG_SEND ? "->" : "<-");
    const char *own = strchr(name, ' ');
    if (arrow && tg_parse_number(arrow + 2, INT32_MAX, &found.peer_comm_rank) && own) {
        own++;
        tg_take_number(&own, INT32_MAX, &found.comm_rank_in_title);
    }
    tg_call_complete(call, &found);
}

void tg_call_from_task(struct tg_file_call *call, const struct tg_document *document,
                       struct tg_rank_trace *rank_trace, const struct tg_file_record *record)
{
    const struct tg_interned *interned = &document->interned;
    call->group = tg_rank_trace_add_group(rank_trace, tg_hccl_group(document, record));
    /* In a graph, the name begins with the operator's scopes. */
    call->kind = tg_operation_in_name(basename(tg_record_text(record, interned, record->name)));
    int64_t size = tg_record_integer(record, interned, TG_STRING_RANK_SIZE, TG_NONE);
    int64_t count = tg_record_integer(record, interned, TG_STRING_COUNT, 0);
    /* HCCL counts the block that one rank receives, where we count the whole input. */
    if (call->kind == TG_REDUCE_SCATTER && size > 0 && __builtin_mul_overflow(count, size, &count))
        count = 0;
    set_bytes(call, count, tg_record_string(record, interned, TG_STRING_DATA_TYPE));
}

void tg_call_complete(struct tg_file_call *call, const struct tg_file_call *other)
{
#define COMPLETE(field) call->field = call->field == TG_NONE ? other->field : call->field
    COMPLETE(kind);
    COMPLETE(bytes);
    COMPLETE(group);
    COMPLETE(number);
    COMPLETE(tag);
    COMPLETE(peer);
    if (call->peer_comm_rank == TG_NONE)
        COMPLETE(comm_rank_in_title);
    COMPLETE(peer_comm_rank);
    COMPLETE(elements);
}

uint32_t tg_default_group(const struct tg_document *document, struct tg_rank_trace *rank_trace, bool on_host)
{
    struct tg_group group = {.id = tg_text_key(on_host ? "gloo" : "0"),
                             .size = TG_NONE,
                             .library = TG_LIBRARY_PROCESS_GROUP,
                             .may_be_world = true};
    for (size_t i = 0; i < document->group_ranks.capacity; i++) {
        const struct tg_map_slot *slot = &document->group_ranks.slots[i];
        tg_group_parse_members(&group,
                               slot->used ? tg_names_get(&document->names, (uint32_t)slot->value) : "");
        group.is_assumed |= tg_group_count(&group) > 1 && tg_group_count(&group) < document->world_size;
    }
    group.rank_ranges.count = 0;
    return tg_rank_trace_add_group(rank_trace, group);
}
