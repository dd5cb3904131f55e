/* Settles, for the whole job, which communication is in the archive, and the numbers by which records name
 * ranks and communicators.
 *
 * Readers pair the n-th send with the n-th receive, and Scalasca replays each collective on all members. One
 * record without its counterparts would shift all later pairs, or hang the reader. So a match has records on
 * all its ranks or on none, and the archive is that of a job which has only the selected ranks. */
#ifndef TG_EXPORT_OTF2_COMMUNICATION_H
#define TG_EXPORT_OTF2_COMMUNICATION_H

#include <otf2/otf2.h>

#include "export/export.h"

/* The first group has each rank's main location. The catalogue's groups of peers follow it. */
enum {
    TG_OTF2_ALL_RANKS,
    TG_OTF2_FIRST_PEERS
};

/* What only the call that posts an endpoint tells about it. */
struct tg_otf2_post {
    OTF2_CollectiveOp collective;
    bool blocks;
};

struct tg_otf2_match {
    uint64_t bytes; /* This is the sum over its endpoints. */
    uint32_t root;  /* It is a rank within the communicator, or OTF2_COLLECTIVE_ROOT_NONE. */
    bool is_written;
};

struct tg_otf2_communicator {
    /* Each is OTF2's undefined number if the archive has no such thing. */
    OTF2_CommRef number;
    OTF2_RmaWinRef window;
    OTF2_IoHandleRef file;
    bool is_created, is_freed; /* The archive has the call that does this to its window or its file. */
};

struct tg_otf2_communication {
    const struct tg_matching *matching;
    TG_ARRAY(int) ranks;        /* The job's rank for each rank of the archive. */
    int *archive_ranks;         /* The reverse, with TG_NONE for a rank that is not selected. */
    struct tg_otf2_post *posts; /* It is indexed by endpoint, and survey.h fills it. */

    /* tg_otf2_settle fills the rest. The arrays are indexed as the matching's are. */
    struct tg_otf2_match *matches;
    struct tg_otf2_communicator *communicators;
    struct tg_map ranks_within; /* It maps a membership and a rank of the job to a rank within the former. */
    int64_t left_out;           /* It counts the endpoints of messages and collectives that get no record. */
};

/* Numbers the ranks. The result needs tg_otf2_communication_free. */
struct tg_otf2_communication tg_otf2_communication_of(const struct tg_export *export);

/* Returns TG_NONE for TG_NONE, and for a rank that is not selected. */
static inline int tg_otf2_archive_rank(const struct tg_otf2_communication *communication, int rank)
{
    return rank >= 0 && rank < communication->matching->trace->world_size ? communication->archive_ranks[rank]
                                                                          : TG_NONE;
}

/* Call this once `posts` is filled. */
void tg_otf2_settle(struct tg_otf2_communication *communication);

/* Returns the place of one of the job's ranks among the selected members of the endpoint's communicator, or
 * TG_NONE. */
int64_t tg_otf2_rank_within(const struct tg_otf2_communication *communication,
                            const struct tg_endpoint *endpoint, int rank);

/* Says whether the endpoint's communicator is an RMA window. */
bool tg_otf2_is_on_window(const struct tg_endpoint *endpoint);

static inline bool tg_otf2_is_written(const struct tg_otf2_communication *communication,
                                      const struct tg_endpoint *endpoint)
{
    return endpoint->match != TG_NO_MATCH && communication->matches[endpoint->match].is_written;
}

void tg_otf2_communication_free(struct tg_otf2_communication *communication);

#endif
