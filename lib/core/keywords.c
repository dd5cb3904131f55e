#include "core/keywords.h"

#include <ctype.h>
#include <string.h>

#include "core/array.h"
#include "core/model.h"

int64_t tg_find_keyword(const char *name, const char *ends, const struct tg_keyword *keywords, size_t count)
{
    char plain[96];
    size_t length = 0;
    for (; !strchr(ends, *name) && length + 1 < sizeof plain; name++)
        if (isalnum((unsigned char)*name))
            plain[length++] = (char)tolower((unsigned char)*name);
    plain[length] = '\0';
    for (size_t i = 0; i < count; i++)
        if (strstr(plain, keywords[i].text))
            return keywords[i].meaning;
    return TG_NONE;
}

int64_t tg_operation_in_name(const char *name)
{
    static const struct tg_keyword keywords[] = {{"monitored", TG_NONE},
                                                 {"barrier", TG_BARRIER},
                                                 {"reducescatter", TG_REDUCE_SCATTER},
                                                 {"allreduce", TG_ALL_REDUCE},
                                                 {"allgather", TG_ALL_GATHER},
                                                 {"alltoall", TG_ALL_TO_ALL},
                                                 {"broadcast", TG_BROADCAST},
                                                 {"batchsendrecv", TG_NEIGHBOR_EXCHANGE},
                                                 {"sendrecv", TG_ALL_TO_ALL},
                                                 {"send", TG_SEND},
                                                 {"recv", TG_RECEIVE},
                                                 {"receive", TG_RECEIVE},
                                                 {"scatter", TG_SCATTER},
                                                 {"gather", TG_GATHER},
                                                 {"reduce", TG_REDUCE}};
    return tg_find_keyword(name, "(<", keywords, TG_COUNT(keywords));
}

int64_t tg_gloo_operation(const char *name)
{
    if (*name != 'g' || strncmp(name, "gloo:", strlen("gloo:")) != 0)
        return TG_NONE;
    int64_t kind = tg_operation_in_name(name);
    return kind == TG_NONE ? TG_NEIGHBOR_EXCHANGE : kind;
}
