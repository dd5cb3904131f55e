#include "import/nsight/step_ranges.h"

#include <string.h>
#include <strings.h>

#include "analysis/steps.h"
#include "core/schedule.h"
#include "core/text.h"

/* The first of these that fits is chosen. */
static const char *const forms[TG_STEP_FORMS] = {TG_PROFILER_STEP, "iteration", "iter", "train_step", "step"};

/* emit_nvtx adds its details after a comma. */
static int64_t number_after(const char *name, const char *start)
{
    if ((*name | ' ') != (*start | ' ') || strncasecmp(name, start, strlen(start)) != 0)
        return TG_NONE;
    name += strlen(start);
    name += strspn(name, " _#:=-");
    int64_t number;
    return tg_take_number(&name, TG_STEP_LIMIT, &number) && (!*name || *name == ',') ? number : TG_NONE;
}

void tg_step_ranges_see(struct tg_step_ranges *ranges, uint32_t process, const char *name)
{
    for (int form = 0; form < TG_STEP_FORMS; form++) {
        int64_t number = number_after(name, forms[form]);
        if (number == TG_NONE)
            continue;
        uint64_t *latest = tg_map_add(&ranges->latest, (uint64_t)process * TG_STEP_FORMS + (uint64_t)form);
        ranges->go_back[form] |= (uint64_t)number < *latest;
        ranges->counts[form]++;
        *latest = (uint64_t)number + 1;
    }
}

void tg_step_ranges_choose(struct tg_step_ranges *ranges)
{
    ranges->chosen = ranges->named;
    for (int form = 0; !ranges->chosen && form < TG_STEP_FORMS; form++)
        if (ranges->counts[form] > 0 && !ranges->go_back[form])
            ranges->chosen = forms[form];
    tg_map_free(&ranges->latest);
}

int64_t tg_step_marked_by(const struct tg_step_ranges *ranges, const char *name, int64_t next)
{
    if (!ranges->chosen)
        return TG_NONE;
    return ranges->named && strcmp(name, ranges->named) == 0 ? next : number_after(name, ranges->chosen);
}
