#include "analysis/steps.h"

#include <string.h>

struct tg_step_marking tg_step_marking(const struct tg_trace *trace)
{
    const char *range = trace->header.step_range;
    return (struct tg_step_marking){range, strlen(range)};
}

bool tg_is_profiler_step(const char *name)
{
    static const char prefix[] = TG_PROFILER_STEP "#";
    int64_t number;
    return *name == *prefix && strncmp(name, prefix, strlen(prefix)) == 0 &&
           tg_parse_number(name + strlen(prefix), INT64_MAX, &number);
}

bool tg_is_step(const struct tg_step_marking *marking, const struct tg_item *item)
{
    enum tg_event_kind kind = item->event->kind;
    if (item->event->step == TG_NONE || (kind != TG_RANGE && kind != TG_SPAN))
        return item->event->step != TG_NONE && kind == TG_STEP;
    if (marking->length == 0)
        return tg_is_profiler_step(item->name);
    return strncmp(item->name, marking->range, marking->length) == 0 && !item->name[marking->length];
}

bool tg_is_whole_recording(const struct tg_item *item)
{
    const struct tg_arg *category =
        item->event->kind == TG_SPAN ? tg_find_arg(item->batch, item->event, "cat", TG_ARG_TEXT) : NULL;
    return category && strcmp(tg_batch_string(item->batch, category->value), "Trace") == 0;
}
