#include "export/perfetto/packets.h"

#include "export/protobuf.h"

enum {
    PACKET_TAG = 1 << 3 | 2, /* It is protobuf's tag for field 1, with a length. */
    STATE_CLEARED = 1,
    NEEDS_STATE = 2,
    /* Beyond these limits the texts are forgotten and sent again, so that memory does not grow with them. */
    MAX_TEXTS = 1 << 16,
    MAX_TEXT_BYTES = 8 << 20,
};

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

uint64_t tg_packets_intern(struct tg_packets *packets, enum tg_text_use use, const char *text)
{
    return tg_names_add(&packets->interned[use].texts,
                        is_ascii(text) ? text : tg_utf8_repair(text, &packets->text)) +
           1;
}

/* Returns consecutive annotations from the room that tg_packets_annotate reserved. */
static Perfetto__Annotation **take_annotations(struct tg_packets *packets, size_t count)
{
    Perfetto__Annotation **first = packets->pointers.items + packets->annotations.count;
    for (size_t i = 0; i < count; i++) {
        first[i] = &packets->annotations.items[packets->annotations.count++];
        perfetto__annotation__init(first[i]);
    }
    return first;
}

static void name_annotation(struct tg_packets *packets, Perfetto__Annotation *annotation, const char *key)
{
    annotation->has_name = true;
    annotation->name = tg_packets_intern(packets, TG_TEXT_KEY, key);
}

static void fill_annotation(struct tg_packets *packets, Perfetto__Annotation *annotation,
                            const struct tg_field *field)
{
    name_annotation(packets, annotation, field->key);
    if (field->type == TG_ARG_INTEGER) {
        annotation->value_case = PERFETTO__ANNOTATION__VALUE_INTEGER;
        annotation->integer = field->number;
    } else if (field->type == TG_ARG_UNSIGNED) {
        annotation->value_case = PERFETTO__ANNOTATION__VALUE_NATURAL;
        annotation->natural = (uint64_t)field->number;
    } else if (field->type == TG_ARG_REAL) {
        annotation->value_case = PERFETTO__ANNOTATION__VALUE_REAL;
        annotation->real = tg_bits_to_real(field->number);
    } else if (field->type == TG_ARG_JSON &&
               (strcmp(field->text, "true") == 0 || strcmp(field->text, "false") == 0)) {
        annotation->value_case = PERFETTO__ANNOTATION__VALUE_BOOLEAN;
        annotation->boolean = *field->text == 't';
    } else {
        annotation->value_case = PERFETTO__ANNOTATION__VALUE_TEXT;
        annotation->text = tg_packets_intern(packets, TG_TEXT_VALUE, field->text);
    }
}

void tg_packets_annotate(struct tg_packets *packets, Perfetto__Event *event, const struct tg_fields *fields)
{
    size_t listed = fields->endpoints.count > 1 ? fields->endpoints.count : 0;
    size_t room = fields->all.count + 1 + listed * (TG_MAX_ENDPOINT_FIELDS + 1);
    TG_RESERVE(packets->annotations, room);
    TG_RESERVE(packets->pointers, room);
    packets->annotations.count = 0;
    event->n_annotations = fields->all.count + (listed > 0 ? 1 : 0);
    event->annotations = take_annotations(packets, event->n_annotations);
    for (size_t i = 0; i < fields->all.count; i++)
        fill_annotation(packets, event->annotations[i], &fields->all.items[i]);
    if (listed == 0)
        return;

    Perfetto__Annotation *list = event->annotations[fields->all.count];
    name_annotation(packets, list, "operations");
    list->n_elements = listed;
    list->elements = take_annotations(packets, listed);
    for (size_t i = 0; i < listed; i++) {
        const struct tg_endpoint_fields *endpoint = &fields->endpoints.items[i];
        list->elements[i]->n_members = endpoint->count;
        list->elements[i]->members = take_annotations(packets, endpoint->count);
        for (size_t k = 0; k < endpoint->count; k++)
            fill_annotation(packets, list->elements[i]->members[k], &endpoint->items[k]);
    }
}

/* Lists the texts that have not been sent yet, and returns how many there are. */
static size_t take_unsent(struct tg_interned *interned, Perfetto__Text ***texts)
{
    size_t count = interned->texts.offsets.count - interned->sent;
    if (count == 0)
        return 0;
    TG_RESERVE(interned->messages, count);
    *texts = TG_RESERVE(interned->pointers, count);
    for (size_t i = 0; i < count; i++) {
        Perfetto__Text *text = interned->pointers.items[i] = &interned->messages.items[i];
        perfetto__text__init(text);
        text->text = (char *)tg_names_get(&interned->texts, (uint32_t)interned->sent);
        text->id = ++interned->sent;
    }
    return count;
}

static void forget_texts(struct tg_packets *packets)
{
    for (int use = 0; use < TG_TEXT_USE_COUNT; use++) {
        tg_names_free(&packets->interned[use].texts);
        packets->interned[use].sent = 0;
    }
    packets->has_state = false;
}

void tg_packets_write(struct tg_packets *packets, Perfetto__Packet *packet, uint32_t sequence,
                      bool *has_state)
{
    packet->sequence = sequence;
    packet->sequence_flags = *has_state ? NEEDS_STATE : NEEDS_STATE | STATE_CLEARED;
    *has_state = true;
    tg_output_write(packets->output, &(uint8_t){PACKET_TAG}, 1);
    tg_write_record(packets->output, &packet->base, &packets->record);
}

static void write_packet(struct tg_packets *packets, Perfetto__Packet *packet)
{
    Perfetto__Interned fresh = PERFETTO__INTERNED__INIT;
    fresh.n_categories = take_unsent(&packets->interned[TG_TEXT_CATEGORY], &fresh.categories);
    fresh.n_names = take_unsent(&packets->interned[TG_TEXT_NAME], &fresh.names);
    fresh.n_keys = take_unsent(&packets->interned[TG_TEXT_KEY], &fresh.keys);
    fresh.n_values = take_unsent(&packets->interned[TG_TEXT_VALUE], &fresh.values);
    packet->interned = fresh.n_categories + fresh.n_names + fresh.n_keys + fresh.n_values ? &fresh : NULL;
    tg_packets_write(packets, packet, 1, &packets->has_state);

    for (int use = 0; packet->interned && use < TG_TEXT_USE_COUNT; use++)
        if (packets->interned[use].sent > MAX_TEXTS ||
            packets->interned[use].texts.text.count > MAX_TEXT_BYTES)
            forget_texts(packets);
    packet->interned = NULL;
}

void tg_packets_write_event(struct tg_packets *packets, int64_t time, Perfetto__Event *event)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.has_timestamp = true;
    packet.timestamp = (uint64_t)time;
    packet.event = event;
    write_packet(packets, &packet);
}

void tg_packets_write_track(struct tg_packets *packets, Perfetto__Track *track)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.track = track;
    write_packet(packets, &packet);
}

void tg_packets_write_counter_track(struct tg_packets *packets, uint64_t uuid, uint64_t parent,
                                    const char *title)
{
    Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
    Perfetto__Track track = PERFETTO__TRACK__INIT;
    track.uuid = uuid;
    track.name = (char *)tg_utf8_repair(title, &packets->text);
    track.has_parent = true;
    track.parent = parent;
    track.counter = &counter;
    tg_packets_write_track(packets, &track);
}

void tg_packets_free(struct tg_packets *packets)
{
    forget_texts(packets);
    for (int use = 0; use < TG_TEXT_USE_COUNT; use++) {
        free(packets->interned[use].messages.items);
        free(packets->interned[use].pointers.items);
    }
    free(packets->annotations.items);
    free(packets->pointers.items);
    free(packets->record.items);
    free(packets->text.items);
}
