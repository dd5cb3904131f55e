/* Finds the meaning of a name from the words in it, ignoring case and punctuation. Every library spells the
 * same operation in its own way: AllReduce, all_reduce or allreduce. */
#ifndef TG_CORE_KEYWORDS_H
#define TG_CORE_KEYWORDS_H

#include <stddef.h>
#include <stdint.h>

struct tg_keyword {
    const char *text; /* in lower case, with no punctuation */
    int64_t meaning;
};

/* Returns the meaning of the first of `keywords` that the name contains, or TG_NONE. The name is read only up
 * to the first character that is in `ends`. */
int64_t tg_find_keyword(const char *name, const char *ends, const struct tg_keyword *keywords, size_t count);

/* Returns the kind of operation in a name such as ncclDevKernel_AllGather or c10d::_allgather_base_, or
 * TG_NONE. */
int64_t tg_operation_in_name(const char *name);

/* Returns the kind of operation if this is the name of one of gloo's ranges, and otherwise TG_NONE. An
 * operation that we do not know counts as TG_NEIGHBOR_EXCHANGE. */
int64_t tg_gloo_operation(const char *name);

#endif
