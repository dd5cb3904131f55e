/* The arguments that the timeline formats show with an event: its own, and those that the model has fields
 * for. No key comes twice. */
#ifndef TG_EXPORT_TIMELINE_FIELDS_H
#define TG_EXPORT_TIMELINE_FIELDS_H

#include "analysis/matching.h"

struct tg_field {
    const char *key;
    const char *text; /* of a string type */
    int64_t number;   /* of any other, as in tg_arg */
    enum tg_arg_type type;
};

enum {
    TG_MAX_ENDPOINT_FIELDS = 7
};

struct tg_endpoint_fields {
    const struct tg_endpoint *endpoint;
    struct tg_field items[TG_MAX_ENDPOINT_FIELDS];
    size_t count;
    char communicator[20];
};

/* Zeroed but for `matching`, it is ready. What it holds lasts until the next event. */
struct tg_fields {
    const struct tg_matching *matching;
    const char *category;
    TG_ARRAY(struct tg_field) all;
    size_t added; /* how many of the first are not the event's named arguments */
    /* One for each operation. A single one is in `all` too; several are to be shown as a list, "operations".
     */
    TG_ARRAY(struct tg_endpoint_fields) endpoints;
    bool has_flows;

    /* For fields.c alone. */
    struct tg_members_text *members; /* by membership */
    TG_ARRAY(uint64_t) last_use;     /* by key: the number of the event */
    uint64_t events;
    char other_keys[TG_MAX_ENDPOINT_FIELDS + 5][32];
};

/* Fills `fields` for an event that is drawn as a slice or an instant. */
void tg_fields_of_event(struct tg_fields *fields, const struct tg_item *item);

/* Only the finite numbers of a counter's sample. False if its value is not one. */
bool tg_fields_of_sample(struct tg_fields *fields, const struct tg_item *item);

/* NULL if there is none. */
struct tg_field *tg_fields_find(const struct tg_fields *fields, const char *key);

void tg_fields_free(struct tg_fields *fields);

#endif
