/* Lists the fields that a timeline shows with an event. They are the event's own arguments, and what the
 * model stores apart from those, such as its step and its operations. No key comes twice. */
#ifndef TG_EXPORT_TIMELINE_FIELDS_H
#define TG_EXPORT_TIMELINE_FIELDS_H

#include "analysis/matching.h"
#include "store/samples.h"

struct tg_field {
    const char *key;
    const char *text; /* The value, if the type is a string's. */
    int64_t number;   /* The value of any other type, as in tg_arg. */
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

/* The caller sets `matching` in a zeroed struct. The fields last until the next event. */
struct tg_fields {
    const struct tg_matching *matching;
    const char *category;
    TG_ARRAY(struct tg_field) all;
    size_t added; /* This many of the first fields come from the model, and not from the event's arguments. */
    /* There is one for each operation. A single operation's fields are in `all` too. A format must show
     * several as a list with the key "operations". */
    TG_ARRAY(struct tg_endpoint_fields) endpoints;
    bool has_flows;

    /* The rest is private to fields.c. */
    struct tg_members_text *members; /* It is indexed by membership. */
    TG_ARRAY(uint64_t) last_use;     /* For each key, it has the number of the last event that used it. */
    uint64_t events;
    const struct tg_frames *frames; /* Without them no call has a site. */
    struct tg_map site_of_frame;    /* It has an index of `sites` plus one. */
    struct tg_names sites;
    char other_keys[TG_MAX_ENDPOINT_FIELDS + 6][32];
};

/* Borrows the frames of the rank whose events come next. */
void tg_fields_use_frames(struct tg_fields *fields, const struct tg_frames *frames);

/* Fills `fields` for an event that is drawn as a slice or an instant. */
void tg_fields_of_event(struct tg_fields *fields, const struct tg_item *item);

/* Fills `fields` with the finite numbers of a counter's sample. Returns false if its value is no such number.
 */
bool tg_fields_of_sample(struct tg_fields *fields, const struct tg_item *item);

/* Returns NULL if there is no such field. */
struct tg_field *tg_fields_find(const struct tg_fields *fields, const char *key);

void tg_fields_free(struct tg_fields *fields);

#endif
