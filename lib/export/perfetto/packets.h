/* Writes Perfetto's packets, with each text sent once and then referred to by its number. */
#ifndef TG_EXPORT_PERFETTO_PACKETS_H
#define TG_EXPORT_PERFETTO_PACKETS_H

#include "export/output/output.h"
#include "export/timeline/fields.h"
#include "perfetto.pb-c.h"

enum tg_text_use {
    TG_TEXT_CATEGORY,
    TG_TEXT_NAME,
    TG_TEXT_KEY,
    TG_TEXT_VALUE,
    TG_TEXT_USE_COUNT,
};

struct tg_interned {
    struct tg_names texts;
    size_t sent;
    TG_ARRAY(Perfetto__Text) messages;
    TG_ARRAY(Perfetto__Text *) pointers;
};

/* Zeroed but for `output`, it is ready. */
struct tg_packets {
    struct tg_output *output;
    bool has_state; /* the reader knows the texts sent so far */
    struct tg_interned interned[TG_TEXT_USE_COUNT];
    TG_ARRAY(Perfetto__Annotation) annotations;
    TG_ARRAY(Perfetto__Annotation *) pointers;
    struct tg_bytes record, text;
};

/* The text's number, good for the next packet. */
uint64_t tg_packets_intern(struct tg_packets *packets, enum tg_text_use use, const char *text);

/* Gives the event these arguments, for the next packet. */
void tg_packets_annotate(struct tg_packets *packets, Perfetto__Event *event, const struct tg_fields *fields);

void tg_packets_write_event(struct tg_packets *packets, int64_t time, Perfetto__Event *event);
void tg_packets_write_track(struct tg_packets *packets, Perfetto__Track *track);

void tg_packets_free(struct tg_packets *packets);

#endif
