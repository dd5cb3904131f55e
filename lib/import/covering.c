#include "import/covering.h"

#include <inttypes.h>

#include "core/clock.h"
#include "core/duration.h"
#include "core/text.h"
#include "import/report.h"
#include "import/text.h"

/* Many files have whole microseconds, so that a start and a duration can each be one off. */
#define ROUNDING (2 * TG_MICROSECOND)

static void close_kernel(struct tg_covering *covering, const struct tg_last_kernel *kernel)
{
    if (kernel->covered == 0)
        return;
    covering->count++;
    covering->excess = tg_saturated_sum(covering->excess, kernel->excess);
    if (kernel->excess > covering->worst.excess)
        covering->worst = *kernel;
}

/* A kernel may start before its predecessor ends, as with programmatic dependent launch, but it then waits
 * for that end. The kernels of one graph launch may run side by side, and some profilers put them on one
 * stream. */
void tg_covering_see(struct tg_covering *covering, const struct tg_track *stream, const struct tg_event *work,
                     const char *name)
{
    uint64_t *plus_one = tg_map_add(&covering->stream_index, tg_track_key(stream));
    if (*plus_one == 0)
        *plus_one = TG_APPEND(covering->streams, (struct tg_last_kernel){work->start, work->start}) + 1;
    struct tg_last_kernel *last = &covering->streams.items[*plus_one - 1];
    int64_t end = work->start + work->duration;
    bool shares_launch = work->correlation != 0 && work->correlation == last->correlation;
    /* An error of a hundredth of the kernel's length would change no figure. */
    int64_t slack = TG_MAX(ROUNDING, (last->end - last->start) / 100);
    if (end + slack < last->end && !shares_launch && last->covered++ == 0)
        last->excess = last->end - work->start;
    if (end > last->end && work->kind == TG_KERNEL) {
        close_kernel(covering, last);
        *last = (struct tg_last_kernel){work->start, end, work->correlation};
        tg_copy_text(last->name, sizeof last->name, name);
    }
}

void tg_covering_finish(struct tg_covering *covering, const char *path)
{
    for (size_t i = 0; i < covering->streams.count; i++)
        close_kernel(covering, &covering->streams.items[i]);
    const struct tg_last_kernel *worst = &covering->worst;
    if (covering->count > 0)
        tg_report(path,
                  "note: the kernel \"%s\" of %s covers %" PRId64 " later event%s on its own stream, "
                  "so its end time is probably wrong; with %" PRId64 " such kernel%s, "
                  "GPU time may be up to %s too high",
                  worst->name, tg_duration(worst->end - worst->start).text, worst->covered,
                  tg_plural(worst->covered), covering->count, tg_plural(covering->count),
                  tg_duration(covering->excess).text);
    tg_map_free(&covering->stream_index);
    free(covering->streams.items);
}
