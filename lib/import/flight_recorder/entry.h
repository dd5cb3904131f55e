/* Decodes one entry of a dump: an operation that the rank has issued. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_ENTRY_H
#define TG_IMPORT_FLIGHT_RECORDER_ENTRY_H

#include "analysis/hang/dumps.h"
#include "import/flight_recorder/value.h"

/* Its texts and frames belong to the dict that it came from. A count that the dump lacks is TG_NONE. */
struct tg_entry {
    const char *group, *description;
    int64_t record, group_id, p2p_sequence, op_id;
    int64_t issued_at, finished_at; /* These are times of day, or 0. */
    int64_t deadline;               /* The operation times out then. It is INT64_MAX if that is unknown. */
    struct tg_dumped_call call;
    int peer;          /* A message has its peer's rank in the group, or TG_NONE for any. */
    bool closes_batch; /* It holds the state of the entries before it that have its sequence numbers. */
    bool is_of_gloo;
    struct tg_value frames;
};

bool tg_is_entry(struct tg_value dict);

/* Returns why the entry cannot be used, or NULL. */
const char *tg_decode_entry(struct tg_value dict, struct tg_names *names, struct tg_entry *entry);

/* Makes an entry's frames the rank's stack. */
void tg_keep_stack(struct tg_value frames, struct tg_rank_state *state);

#endif
