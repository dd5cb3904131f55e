#include "export/timeline/fields.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct tg_members_text {
    bool made;
    char text[160]; /* It is empty unless all members are known. */
};

static struct tg_field integer(const char *key, int64_t number)
{
    return (struct tg_field){key, NULL, number, TG_ARG_INTEGER};
}

static struct tg_field text(const char *key, const char *value)
{
    return (struct tg_field){key, value, 0, TG_ARG_TEXT};
}

static const char *members_text(struct tg_fields *fields, const struct tg_membership *members)
{
    if (!fields->members)
        fields->members = tg_allocate(fields->matching->memberships.count, sizeof *fields->members);
    struct tg_members_text *list = &fields->members[members - fields->matching->memberships.items];
    if (!list->made) {
        size_t known = 0;
        while (known < members->ranks.count && members->ranks.items[known] != TG_NONE)
            known++;
        if (known == members->ranks.count)
            tg_list_format(list->text, sizeof list->text, members->ranks.items, known);
        list->made = true;
    }
    return list->text;
}

static void describe_endpoint(struct tg_fields *fields, const struct tg_endpoint *endpoint,
                              enum tg_library library, struct tg_endpoint_fields *out)
{
    struct tg_field *next = out->items;
    out->endpoint = endpoint;
    *next++ = text("operation", tg_operation_name(endpoint->kind));
    *next++ = integer("bytes", endpoint->bytes);
    if (library != TG_LIBRARY_UNKNOWN) {
        uint64_t id = fields->matching->communicators.items[endpoint->communicator].id;
        for (int digit = 0; digit < 16; digit++)
            out->communicator[digit] = "0123456789abcdef"[id >> (60 - 4 * digit) & 15];
        out->communicator[16] = '\0';
        *next++ = text("communicator", out->communicator);
    }
    const struct tg_membership *members = tg_members_of(fields->matching, endpoint);
    const char *list = members_text(fields, members);
    if (*list)
        *next++ = text("members", list);
    else if (members->ranks.count > 0)
        *next++ = integer("member_count", (int64_t)members->ranks.count);
    if (endpoint->peer != TG_NONE)
        *next++ = integer(tg_operation_class(endpoint->kind) == TG_CLASS_COLLECTIVE ? "root" : "peer",
                          endpoint->peer);
    if (endpoint->tag != TG_NONE)
        *next++ = integer("tag", endpoint->tag);
    if (endpoint->sequence != TG_NONE)
        *next++ = integer("sequence", endpoint->sequence);
    out->count = (size_t)(next - out->items);
}

static void add_endpoints(struct tg_fields *fields, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    const uint32_t *endpoints = tg_endpoints_of_event(fields->matching, item);
    TG_RESERVE(fields->endpoints, event->operation_count);
    fields->endpoints.count = event->operation_count;
    uint64_t all = 0, sent = 0;
    bool sends = false;
    for (uint32_t i = 0; i < event->operation_count; i++) {
        const struct tg_endpoint *endpoint = &fields->matching->endpoints.items[endpoints[i]];
        uint32_t stored = item->batch->operations.items[event->first_operation + i].communicator;
        describe_endpoint(fields, endpoint, item->batch->communicators.items[stored].library,
                          &fields->endpoints.items[i]);
        bool posts_send = endpoint->kind == TG_SEND && endpoint->posted == event->start;
        sends |= posts_send;
        sent += posts_send ? (uint64_t)endpoint->bytes : 0;
        all += (uint64_t)endpoint->bytes;
    }
    if (event->operation_count > 1)
        TG_APPEND(fields->all,
                  (struct tg_field){"bytes", NULL, (int64_t)(sends ? sent : all), TG_ARG_UNSIGNED});
    for (size_t i = 0; event->operation_count == 1 && i < fields->endpoints.items->count; i++)
        TG_APPEND(fields->all, fields->endpoints.items->items[i]);
}

void tg_fields_use_frames(struct tg_fields *fields, const struct tg_frames *frames)
{
    fields->frames = frames;
    tg_map_free(&fields->site_of_frame);
    tg_names_free(&fields->sites);
}

/* Returns a text such as "exchange (/src/halo.c:40)", for the caller to free. */
static char *name_site(const struct tg_frames *frames, const struct tg_place *place)
{
    char *function = tg_name_of_place(frames, place);
    const char *file = tg_frames_string(frames, place->file);
    if (!*file)
        return function;
    char *site = place->line ? tg_format("%s (%s:%u)", function, file, place->line)
                             : tg_format("%s (%s)", function, file);
    free(function);
    return site;
}

static void add_site(struct tg_fields *fields, uint32_t frame)
{
    uint64_t *entry = tg_map_add(&fields->site_of_frame, frame);
    if (*entry == 0) {
        const struct tg_place *place = tg_place_of_frame(fields->frames, frame);
        if (!place)
            return;
        char *site = name_site(fields->frames, place);
        *entry = tg_names_add(&fields->sites, site) + 1;
        free(site);
    }
    TG_APPEND(fields->all, text("site", tg_names_get(&fields->sites, (uint32_t)*entry - 1)));
}

static struct tg_field *find_among(const struct tg_fields *fields, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (*fields->all.items[i].key == *key && strcmp(fields->all.items[i].key, key) == 0)
            return &fields->all.items[i];
    return NULL;
}

struct tg_field *tg_fields_find(const struct tg_fields *fields, const char *key)
{
    return find_among(fields, fields->all.count, key);
}

static void begin(struct tg_fields *fields, const struct tg_item *item)
{
    fields->category = tg_event_category(item->event->kind);
    fields->all.count = fields->endpoints.count = fields->added = 0;
    fields->has_flows = false;
    fields->events++;
    for (size_t keys = item->batch->strings.offsets.count; fields->last_use.count < keys;)
        TG_APPEND(fields->last_use, 0);
}

/* Returns false for an argument that is shown in another way, or that repeats a key. */
static bool read_argument(struct tg_fields *fields, const struct tg_item *item, uint32_t index,
                          struct tg_field *field)
{
    const struct tg_arg *arg = &item->batch->args.items[item->event->first_arg + index];
    if (arg->type == TG_ARG_FLOW_OUT || arg->type == TG_ARG_FLOW_IN) {
        fields->has_flows = true;
        return false;
    }
    *field = (struct tg_field){tg_batch_string(item->batch, arg->key),
                               tg_arg_is_string(arg->type) ? tg_batch_string(item->batch, arg->value) : NULL,
                               arg->value, arg->type};
    if (arg->type == TG_ARG_TEXT && tg_batch_string_is(item->batch, arg->key, "cat")) {
        fields->category = field->text;
        return false;
    }
    bool repeats = fields->last_use.items[arg->key] == fields->events;
    fields->last_use.items[arg->key] = fields->events;
    return !repeats;
}

static bool are_equal(const struct tg_field *a, const struct tg_field *b)
{
    if (a->text && b->text)
        return strcmp(a->text, b->text) == 0;
    return !a->text && !b->text && a->number == b->number;
}

static bool has_argument(const struct tg_item *item, const char *key)
{
    for (uint32_t i = 0; i < item->event->arg_count; i++)
        if (strcmp(tg_batch_string(item->batch, item->batch->args.items[item->event->first_arg + i].key),
                   key) == 0)
            return true;
    return false;
}

/* If an argument has the key of one of the model's fields but another value, it gets a key of its own. */
static void add_argument(struct tg_fields *fields, const struct tg_item *item, struct tg_field field)
{
    const struct tg_field *taken = find_among(fields, fields->added, field.key);
    if (taken && are_equal(taken, &field))
        return;
    if (taken || (fields->endpoints.count > 1 && strcmp(field.key, "operations") == 0)) {
        char *key = fields->other_keys[taken ? (size_t)(taken - fields->all.items) : fields->added];
        snprintf(key, sizeof fields->other_keys[0], "%s (argument)", field.key);
        if (has_argument(item, key))
            return;
        field.key = key;
    }
    TG_APPEND(fields->all, field);
}

void tg_fields_of_event(struct tg_fields *fields, const struct tg_item *item)
{
    const struct tg_event *event = item->event;
    begin(fields, item);
    if (event->step != TG_NONE)
        TG_APPEND(fields->all, integer("step", event->step));
    if (event->correlation)
        TG_APPEND(fields->all, integer("correlation", event->correlation));
    if (item->track->device != TG_NONE) {
        TG_APPEND(fields->all, integer("device", item->track->device));
        TG_APPEND(fields->all, integer("stream", item->track->id));
    }
    if (event->flags & TG_EVENT_UNFINISHED)
        TG_APPEND(fields->all, (struct tg_field){"unfinished", "true", 0, TG_ARG_JSON});
    if (event->operation_count > 0)
        add_endpoints(fields, item);
    if (event->site && fields->frames)
        add_site(fields, event->site);
    fields->added = fields->all.count;
    struct tg_field field;
    for (uint32_t i = 0; i < event->arg_count; i++)
        if (read_argument(fields, item, i, &field))
            add_argument(fields, item, field);
}

bool tg_fields_of_sample(struct tg_fields *fields, const struct tg_item *item)
{
    begin(fields, item);
    struct tg_field field;
    for (uint32_t i = 0; i < item->event->arg_count; i++) {
        if (read_argument(fields, item, i, &field) && !tg_arg_is_string(field.type) &&
            (field.type != TG_ARG_REAL || isfinite(tg_bits_to_real(field.number))))
            TG_APPEND(fields->all, field);
        if (fields->all.count == 0)
            break;
    }
    return fields->all.count > 0;
}

void tg_fields_free(struct tg_fields *fields)
{
    free(fields->all.items);
    free(fields->endpoints.items);
    free(fields->members);
    free(fields->last_use.items);
    tg_fields_use_frames(fields, NULL);
}
