#include "analysis/verdict/verdict.h"

#include <string.h>

static int largest_first(const void *left, const void *right, void *names)
{
    const struct tg_share *a = left, *b = right;
    if (a->time != b->time)
        return TG_COMPARE(b->time, a->time);
    int order = strcmp(tg_activity_name(names, a->activity), tg_activity_name(names, b->activity));
    return order ? order : TG_COMPARE(a->activity, b->activity);
}

void tg_sort_shares(struct tg_shares *shares, const struct tg_names *names)
{
    if (shares->count > 1)
        qsort_r(shares->items, shares->count, sizeof *shares->items, largest_first, (void *)names);
}

void tg_finding_free(struct tg_finding *finding)
{
    free(finding->ranks.items);
    free(finding->waiters.items);
    free(finding->periods.items);
    free(finding->cause);
    tg_explanation_free(&finding->why);
}

void tg_findings_clear(struct tg_findings *findings)
{
    while (findings->count > 0)
        tg_finding_free(&findings->items[--findings->count]);
}

void tg_verdict_free(struct tg_verdict *verdict)
{
    tg_findings_clear(&verdict->findings);
    tg_findings_clear(&verdict->minor);
    free(verdict->findings.items);
    free(verdict->minor.items);
    free(verdict->bottlenecks.items);
    free(verdict->reason);
    free(verdict->caveat);
}
