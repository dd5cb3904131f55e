/* Reads the meaning of a name from its parts, since every library spells the same words in its own way. */
#ifndef TG_CORE_NAME_PARTS_H
#define TG_CORE_NAME_PARTS_H

#include <stddef.h>
#include <stdint.h>

struct tg_name_part {
    const char *part; /* in lower case, with no punctuation */
    int64_t meaning;
};

/* The meaning of the first part that the name has before any character of `ends`, or TG_NONE. */
int64_t tg_find_name_part(const char *name, const char *ends, const struct tg_name_part *parts, size_t count);

/* The kind of operation in a name such as ncclDevKernel_AllGather or c10d::_allgather_base_, or TG_NONE. */
int64_t tg_operation_in_name(const char *name);

/* For a range's name: the kind of operation if the range is gloo's, else TG_NONE. One that we do not know is
 * a TG_NEIGHBOR_EXCHANGE. */
int64_t tg_gloo_operation(const char *name);

#endif
