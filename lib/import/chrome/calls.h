/* What the names and arguments of PyTorch's events say of a call to communicate. */
#ifndef TG_IMPORT_CHROME_CALLS_H
#define TG_IMPORT_CHROME_CALLS_H

#include "import/chrome/document.h"

/* Each field is TG_NONE while unknown. */
struct tg_file_call {
    int64_t kind, bytes, group, number, tag;
    int64_t peer, peer_comm_rank; /* or the root's */
    int64_t comm_rank_in_title;   /* as in tg_exchange */
    int64_t elements;             /* of the first tensor */
};

extern const struct tg_file_call tg_unknown_call;

/* Each adds what it finds: in the arguments of record_param_comms or of a kernel; in a c10d:: operator; in a
 * range such as gloo:send; and in an hcom_ task. */
void tg_call_from_parameters(struct tg_file_call *call, const struct tg_document *document,
                             struct tg_recording *recording, const struct tg_file_record *record);
void tg_call_from_operator(struct tg_file_call *call, const struct tg_interned *interned,
                           const struct tg_file_record *record);
void tg_call_from_range(struct tg_file_call *call, const struct tg_interned *interned,
                        const struct tg_file_record *record);
void tg_call_from_task(struct tg_file_call *call, const struct tg_document *document,
                       struct tg_recording *recording, const struct tg_file_record *record);

/* Takes from `other` what the call does not know. */
void tg_call_complete(struct tg_file_call *call, const struct tg_file_call *other);

/* For calls that name no group. */
uint32_t tg_default_group(const struct tg_document *document, struct tg_recording *recording, bool on_host);

/* For those whose group need not be the whole job. */
uint32_t tg_unnamed_group(struct tg_recording *recording);

#endif
