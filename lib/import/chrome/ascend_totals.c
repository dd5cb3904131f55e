#include "import/chrome/ascend_totals.h"

#include <stdlib.h>

#include "analysis/summary/tally.h"
#include "core/duration.h"
#include "import/report.h"

void tg_covered_time_add(struct tg_covered_time *time, int64_t start, int64_t duration)
{
    if (!time->has_begun)
        *time = (struct tg_covered_time){.until = start, .has_begun = true};
    time->length += tg_cover(&time->until, start, start + duration);
}

static void compare(const char *path, const char *what, int64_t ours, int64_t vendors)
{
    if (llabs(ours - vendors) > vendors / 100)
        tg_report(path,
                  "note: %s is read as %s, but the file's own Overlap Analysis has %s; "
                  "some of the NPU's tasks were not understood, or have wrong times",
                  what, tg_duration(ours).text, tg_duration(vendors).text);
}

void tg_ascend_compare_totals(const struct tg_ascend_totals *totals, const char *path)
{
    const struct tg_ascend_times *ours = &totals->ours, *vendors = &totals->vendors;
    if (!vendors->compute.has_begun && !vendors->communication.has_begun)
        return;
    compare(path, "compute", ours->compute.length, vendors->compute.length);
    compare(path, "communication", ours->communication.length, vendors->communication.length);
}
