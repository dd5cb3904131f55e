#include "core/model.h"

#include <string.h>

#define CATEGORY(kind, category) category,
#define NAME(kind, name, ...) name,
#define PATTERN(kind, name, class, pattern, ...) pattern,
#define SYNCHRONY(kind, name, class, pattern, synchrony) synchrony,

const char *tg_event_category(enum tg_event_kind kind)
{
    static const char *const categories[] = {TG_EVENT_KINDS(CATEGORY)};
    return categories[kind];
}

const char *tg_operation_name(enum tg_operation_kind kind)
{
    static const char *const names[] = {TG_OPERATION_KINDS(NAME)};
    return names[kind];
}

enum tg_pattern tg_operation_pattern(enum tg_operation_kind kind)
{
    static const enum tg_pattern patterns[] = {TG_OPERATION_KINDS(PATTERN)};
    return patterns[kind];
}

bool tg_operation_synchronises(enum tg_operation_kind kind, enum tg_library library, int64_t bytes)
{
    static const enum tg_synchrony synchronies[] = {TG_OPERATION_KINDS(SYNCHRONY)};
    switch (synchronies[kind]) {
    case TG_SYNC_ALWAYS:
        return true;
    case TG_SYNC_WITH_DATA:
        /* Outside MPI, 0 bytes mean that the size was not recorded. */
        return bytes > 0 || library != TG_LIBRARY_MPI;
    case TG_SYNC_OUTSIDE_MPI:
        return library != TG_LIBRARY_MPI;
    default:
        return false;
    }
}

bool tg_call_waits_for_gpu(const char *name)
{
    const char *copy = strstr(name, "Memcpy");
    return copy ? !strstr(copy, "Async") && !strstr(copy, "Node") : strstr(name, "Synchronize") != NULL;
}

const char *tg_copy_name(uint64_t kind)
{
    static const char *const names[TG_COPY_KIND_COUNT] = {
        "Memcpy",      "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",
        "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP"};
    return names[kind < TG_COPY_KIND_COUNT ? kind : 0];
}

const char *tg_sync_name(uint64_t type)
{
    static const char *const names[] = {"Sync", TG_EVENT_SYNC_NAME, TG_STREAM_WAIT_NAME, TG_STREAM_SYNC_NAME,
                                        "Context Sync"};
    return names[type < sizeof names / sizeof *names ? type : 0];
}

uint32_t tg_members_to_rank_ranges(const int *members, int count, struct tg_rank_range *rank_ranges)
{
    uint32_t rank_range_count = 0;
    for (int i = 0; i < count; i += rank_ranges[rank_range_count++].count) {
        struct tg_rank_range range = {members[i], i + 1 < count ? members[i + 1] - members[i] : 1, 1};
        while (i + range.count < count &&
               members[i + range.count] - members[i + range.count - 1] == range.stride)
            range.count++;
        rank_ranges[rank_range_count] = range;
    }
    return rank_range_count;
}

int64_t tg_real_to_bits(double real)
{
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

double tg_bits_to_real(int64_t bits)
{
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}
