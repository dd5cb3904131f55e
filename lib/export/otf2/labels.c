#include "export/otf2/labels.h"

#include <stdio.h>

#include "analysis/activity.h"

/* The library takes no more for one record. */
enum {
    MAX_ATTRIBUTES = 1024
};

static void add_attribute(struct tg_otf2_labels *labels, const struct tg_field *field)
{
    struct tg_otf2_attribute attribute = {.type = OTF2_TYPE_INT64, .value.int64 = field->number};
    if (field->type == TG_ARG_UNSIGNED) {
        attribute.type = OTF2_TYPE_UINT64;
    } else if (field->type == TG_ARG_REAL) {
        attribute.type = OTF2_TYPE_DOUBLE;
        attribute.value.float64 = tg_bits_to_real(field->number);
    } else if (field->text) {
        attribute.type = OTF2_TYPE_STRING;
        attribute.value.stringRef = tg_otf2_number(labels->catalogue, TG_OTF2_STRING, 0, field->text);
    }
    attribute.number = tg_otf2_number(labels->catalogue, TG_OTF2_ATTRIBUTE, attribute.type, field->key);
    for (size_t i = 0; i < labels->attributes.count; i++)
        if (labels->attributes.items[i].number == attribute.number)
            return;
    TG_APPEND(labels->attributes, attribute);
}

static void add_attributes(struct tg_otf2_labels *labels, const struct tg_item *item)
{
    /* Operations have records of their own. */
    struct tg_event event = *item->event;
    event.operation_count = 0;
    struct tg_item plain = *item;
    plain.event = &event;
    tg_fields_of_event(&labels->fields, &plain);
    for (size_t i = 0; i < labels->fields.all.count && labels->attributes.count < MAX_ATTRIBUTES; i++) {
        const struct tg_field *field = &labels->fields.all.items[i];
        /* Lists and objects often differ for each event, and every reader holds all strings in memory. */
        if (field->type != TG_ARG_JSON || (*field->text != '[' && *field->text != '{'))
            add_attribute(labels, field);
    }
}

static uint32_t peers_of(struct tg_otf2_labels *labels, const struct tg_item *item)
{
    const struct tg_otf2_communication *communication = labels->communication;
    const uint32_t *endpoints = tg_endpoints_of_event(communication->matching, item);
    bool signals = false;
    labels->ranks.count = labels->text.count = 0;
    for (uint32_t i = 0; i < item->event->operation_count; i++) {
        const struct tg_endpoint *endpoint = &communication->matching->endpoints.items[endpoints[i]];
        if (!tg_is_epoch_signal(endpoint->kind, endpoint->tag))
            continue;
        signals = true;
        int peer = tg_otf2_archive_rank(communication, endpoint->peer);
        if (peer != TG_NONE)
            TG_APPEND(labels->ranks, peer);
    }
    if (!signals)
        return OTF2_UNDEFINED_GROUP;
    TG_SORT(labels->ranks, tg_compare_int);
    for (size_t i = 0; i < labels->ranks.count; i++) {
        char number[16];
        int length = snprintf(number, sizeof number, "%d ", labels->ranks.items[i]);
        if (i == 0 || labels->ranks.items[i] != labels->ranks.items[i - 1])
            tg_bytes_append(&labels->text, number, (size_t)length);
    }
    tg_bytes_append(&labels->text, "", 1);
    return TG_OTF2_FIRST_PEERS + tg_otf2_number(labels->catalogue, TG_OTF2_PEERS, 0, labels->text.items);
}

static double value_of(const struct tg_field *field)
{
    if (field->type == TG_ARG_REAL)
        return tg_bits_to_real(field->number);
    return field->type == TG_ARG_UNSIGNED ? (double)(uint64_t)field->number : (double)field->number;
}

void tg_otf2_label(struct tg_otf2_labels *labels, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    labels->attributes.count = 0;
    labels->peers = peers_of(labels, item);
    labels->is_sample = kind == TG_COUNTER && tg_fields_of_sample(&labels->fields, item);
    if (labels->is_sample) {
        labels->number = tg_otf2_number(labels->catalogue, TG_OTF2_METRIC, 0, item->name);
        labels->value = value_of(labels->fields.all.items);
        return;
    }
    /* A name is one region, however the program annotated it. */
    bool annotates = kind == TG_SPAN || kind == TG_MARK || kind == TG_COUNTER;
    labels->number =
        tg_otf2_number(labels->catalogue, TG_OTF2_REGION, annotates ? TG_RANGE : kind, item->name);
    add_attributes(labels, item);
}

OTF2_RegionRef tg_otf2_program_region(struct tg_otf2_catalogue *catalogue)
{
    return tg_otf2_number(catalogue, TG_OTF2_REGION, TG_RANGE, TG_UNANNOTATED_NAME);
}

void tg_otf2_labels_free(struct tg_otf2_labels *labels)
{
    tg_fields_free(&labels->fields);
    free(labels->attributes.items);
    free(labels->ranks.items);
    free(labels->text.items);
}
