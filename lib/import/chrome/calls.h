/* Reads the details of a communication call from the names and arguments of PyTorch's events.
 *
 * One call leaves several events, and which of them says what depends on PyTorch's version. So each function
 * adds what one kind of event says to a tg_file_call. collectives.h decides which events are of one call. */
#ifndef TG_IMPORT_CHROME_CALLS_H
#define TG_IMPORT_CHROME_CALLS_H

#include "import/chrome/document.h"

/* Each field is TG_NONE while it is unknown. */
struct tg_file_call {
    int64_t kind, bytes, group, number, tag;
    int64_t peer, peer_comm_rank; /* the peer or root, as a rank of the job and of the group */
    int64_t comm_rank_in_title;   /* as in tg_file_operation */
    int64_t elements;             /* of the first tensor */
};

extern const struct tg_file_call tg_unknown_call;

/* These read, in this order: the arguments of record_param_comms or of a kernel; a c10d:: operator; a range
 * such as gloo:send; and an operation of HCCL. */
void tg_call_from_parameters(struct tg_file_call *call, const struct tg_document *document,
                             struct tg_rank_trace *rank_trace, const struct tg_file_record *record);
void tg_call_from_operator(struct tg_file_call *call, const struct tg_interned *interned,
                           const struct tg_file_record *record);
void tg_call_from_range(struct tg_file_call *call, const struct tg_interned *interned,
                        const struct tg_file_record *record);
void tg_call_from_task(struct tg_file_call *call, const struct tg_document *document,
                       struct tg_rank_trace *rank_trace, const struct tg_file_record *record);

/* Fills the call's unknown fields from `other`. */
void tg_call_complete(struct tg_file_call *call, const struct tg_file_call *other);

/* Returns the group of calls that name none. It is taken for the whole job. */
uint32_t tg_default_group(const struct tg_document *document, struct tg_rank_trace *rank_trace, bool on_host);

#endif
