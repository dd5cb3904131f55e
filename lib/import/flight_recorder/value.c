#include "import/flight_recorder/value.h"

#include <string.h>

#include "core/text.h"
#include "import/json/numbers.h"

enum {
    /* A shared frame takes two bytes and expands to about ten units, so real dumps stay far below this. */
    MAX_UNITS_A_BYTE = 256,
    TEXT_BYTES_A_UNIT = 64,
};

struct tg_value_node {
    size_t references, memory;
    int64_t units; /* This would be the size if nothing were shared. */
    int depth;
    bool is_inside, was_taken;
    TG_ARRAY(struct tg_value) parts;
    char text[];
};

static bool has_node(struct tg_value value)
{
    return value.kind >= TG_VALUE_TEXT;
}

bool tg_values_fail(struct tg_values *values, const char *failure)
{
    if (!values->failure)
        values->failure = failure;
    return false;
}

bool tg_values_charge(struct tg_values *values, size_t bytes)
{
    values->memory += bytes;
    return values->memory <= TG_MAX_VALUE_MEMORY ||
           tg_values_fail(values, "what it holds beside its entries passes the limit of 128 MiB");
}

static struct tg_value new_node(struct tg_values *values, enum tg_value_kind kind, size_t length)
{
    size_t memory = sizeof(struct tg_value_node) + length + 1;
    struct tg_value_node *node = tg_allocate(1, memory);
    node->references = 1;
    node->memory = memory;
    node->units = 1 + (int64_t)(length / TEXT_BYTES_A_UNIT);
    tg_values_charge(values, memory);
    return (struct tg_value){kind, .node = node};
}

struct tg_value tg_value_new_text(struct tg_values *values, const char *text, size_t length)
{
    struct tg_value value = new_node(values, TG_VALUE_TEXT, length);
    if (length > 0)
        memcpy(value.node->text, text, length);
    return value;
}

struct tg_value tg_value_new_container(struct tg_values *values, enum tg_value_kind kind)
{
    return new_node(values, kind, 0);
}

struct tg_value tg_value_share(struct tg_value value)
{
    if (has_node(value))
        value.node->references++;
    return value;
}

/* NOLINTNEXTLINE(misc-no-recursion): TG_MAX_VALUE_DEPTH bounds it. */
void tg_value_release(struct tg_values *values, struct tg_value value)
{
    if (!has_node(value) || --value.node->references > 0)
        return;
    for (size_t i = 0; i < value.node->parts.count; i++)
        tg_value_release(values, value.node->parts.items[i]);
    values->memory -= value.node->memory;
    free(value.node->parts.items);
    free(value.node);
}

void tg_value_append(struct tg_values *values, struct tg_value container, struct tg_value item)
{
    struct tg_value_node *node = container.node;
    if (has_node(item))
        item.node->is_inside = true;
    int depth = has_node(item) ? item.node->depth + 1 : 1;
    if (node->is_inside || depth > TG_MAX_VALUE_DEPTH) {
        tg_values_fail(values, node->is_inside ? "a value holds itself, or changes after it was stored"
                                               : "its values are nested deeper than the limit of 32");
        tg_value_release(values, item);
        return;
    }
    if (item.kind == TG_VALUE_TAKEN && node->parts.count > 0 && TG_LAST(node->parts).kind == TG_VALUE_TAKEN)
        return;
    size_t capacity = node->parts.capacity;
    TG_APPEND(node->parts, item);
    size_t growth = (node->parts.capacity - capacity) * sizeof item;
    node->memory += growth;
    tg_values_charge(values, growth);
    node->depth = TG_MAX(node->depth, depth);
    node->units = tg_saturated_sum(node->units, has_node(item) ? item.node->units : 1);
}

static bool fits(struct tg_values *values, struct tg_value value, uint64_t offset)
{
    return !has_node(value) || (values->visited + (uint64_t)value.node->units) / MAX_UNITS_A_BYTE <= offset ||
           tg_values_fail(values, "its shared references expand to far more than the file's size");
}

bool tg_value_admit(struct tg_values *values, struct tg_value value, uint64_t offset)
{
    if (!fits(values, value, offset))
        return false;
    values->visited += has_node(value) ? (uint64_t)value.node->units : 0;
    return true;
}

struct tg_value tg_value_offer(struct tg_values *values, struct tg_value dict, uint64_t offset)
{
    if (values->failure || !fits(values, dict, offset) || !values->take(values->context, dict))
        return dict;
    dict.node->was_taken = true;
    tg_value_admit(values, dict, offset);
    tg_value_release(values, dict);
    return (struct tg_value){TG_VALUE_TAKEN};
}

struct tg_value tg_value_repeat(struct tg_values *values, struct tg_value value, uint64_t offset)
{
    tg_value_share(value);
    return value.kind == TG_VALUE_DICT && value.node->was_taken ? tg_value_offer(values, value, offset)
                                                                : value;
}

size_t tg_value_count(struct tg_value container)
{
    return has_node(container) ? container.node->parts.count : 0;
}

struct tg_value tg_value_at(struct tg_value container, size_t index)
{
    return index < tg_value_count(container) ? container.node->parts.items[index] : (struct tg_value){0};
}

struct tg_value tg_value_get(struct tg_value dict, const char *key)
{
    for (size_t i = 0; dict.kind == TG_VALUE_DICT && i + 1 < dict.node->parts.count; i += 2) {
        const char *text = tg_value_text(dict.node->parts.items[i]);
        if (*text == *key && strcmp(text, key) == 0)
            return dict.node->parts.items[i + 1];
    }
    return (struct tg_value){0};
}

const char *tg_value_text(struct tg_value value)
{
    return value.kind == TG_VALUE_TEXT ? value.node->text : "";
}

int64_t tg_value_number(struct tg_value value, int64_t otherwise)
{
    int64_t number;
    if (value.kind == TG_VALUE_INTEGER)
        return value.integer >= 0 && value.integer <= TG_MAX_TIME ? value.integer : otherwise;
    return tg_parse_number(tg_value_text(value), TG_MAX_TIME, &number) ? number : otherwise;
}
