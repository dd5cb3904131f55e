/* Writes Perfetto's TracePacket messages, which have nothing to do with the agent's packets. Each text is
 * sent once, and then referred to by its number. The caller owns the output. */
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

/* The caller sets `output` in a zeroed struct. */
struct tg_packets {
    struct tg_output *output;
    bool has_state; /* The reader knows the texts that have been sent so far. */
    struct tg_interned interned[TG_TEXT_USE_COUNT];
    TG_ARRAY(Perfetto__Annotation) annotations;
    TG_ARRAY(Perfetto__Annotation *) pointers;
    struct tg_bytes record, text;
};

/* Returns the text's number, which is valid for the next packet. */
uint64_t tg_packets_intern(struct tg_packets *packets, enum tg_text_use use, const char *text);

/* Gives the event these fields. They are valid for the next packet. */
void tg_packets_annotate(struct tg_packets *packets, Perfetto__Event *event, const struct tg_fields *fields);

void tg_packets_write_event(struct tg_packets *packets, int64_t time, Perfetto__Event *event);
void tg_packets_write_track(struct tg_packets *packets, Perfetto__Track *track);
void tg_packets_write_counter_track(struct tg_packets *packets, uint64_t uuid, uint64_t parent,
                                    const char *title);

/* Writes a packet as it is. Events and tracks have sequence 1. Unless `has_state` is set already, the reader
 * forgets what it has interned for the sequence. */
void tg_packets_write(struct tg_packets *packets, Perfetto__Packet *packet, uint32_t sequence,
                      bool *has_state);

void tg_packets_free(struct tg_packets *packets);

#endif
