#include "core/model.h"

#include <string.h>

#define CATEGORY(kind, category) category,
#define NAME(kind, name, pattern) name,
#define PATTERN(kind, name, pattern) pattern,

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

bool tg_call_waits_for_gpu(const char *name)
{
    const char *copy = strstr(name, "Memcpy");
    return copy ? !strstr(copy, "Async") && !strstr(copy, "Node") : strstr(name, "Synchronize") != NULL;
}

uint32_t tg_members_to_runs(const int *members, int count, struct tg_member_run *runs)
{
    uint32_t run_count = 0;
    for (int i = 0; i < count; i += runs[run_count++].count) {
        struct tg_member_run run = {members[i], i + 1 < count ? members[i + 1] - members[i] : 1, 1};
        while (i + run.count < count && members[i + run.count] - members[i + run.count - 1] == run.stride)
            run.count++;
        runs[run_count] = run;
    }
    return run_count;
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
