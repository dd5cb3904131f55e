#include "store/clock_model.h"

#include <math.h>

#include "core/array.h"
#include "core/clock.h"

/* Beyond the samples, the rate is the mean over about this long, or over all samples if they cover less. */
#define RATE_INTERVAL (10 * TG_SECOND)

static struct tg_clock_estimate interpolate(const struct tg_clock_model *model,
                                            const struct tg_clock_note *before, int64_t time)
{
    const struct tg_clock_note *after = before + 1;
    double since = (double)(time - before->time), until = (double)(after->time - time);
    double share = since / (since + until);
    /* A rate that strays by w from the line's moves the clock at most w times the way to the nearer sample.
     */
    double error = (double)TG_MAX(before->error, after->error) + model->max_wander * fmin(since, until);
    return (struct tg_clock_estimate){
        before->offset + llround(share * (double)(after->offset - before->offset)), (int64_t)ceil(error) + 1};
}

/* Continues beyond the sample `outer`, at the rate that was measured between it and `inner`. */
static struct tg_clock_estimate extrapolate(const struct tg_clock_model *model,
                                            const struct tg_clock_note *outer,
                                            const struct tg_clock_note *inner, int64_t time)
{
    double rate = 0, doubt = model->max_drift, elapsed = (double)(outer->time - inner->time);
    if (elapsed != 0) {
        double measured_doubt = (double)(outer->error + inner->error) / fabs(elapsed) + model->max_wander;
        if (measured_doubt < doubt) {
            rate = (double)(outer->offset - inner->offset) / elapsed;
            doubt = measured_doubt;
        }
    }
    double distance = (double)(time - outer->time);
    return (struct tg_clock_estimate){outer->offset + llround(rate * distance),
                                      outer->error + (int64_t)ceil(doubt * fabs(distance)) + 1};
}

static size_t samples_up_to(const struct tg_clock_model *model, int64_t time)
{
    return TG_COUNT_UP_TO(model->samples, model->count, time, time);
}

struct tg_clock_estimate tg_clock_estimate(const struct tg_clock_model *model, int64_t time)
{
    const struct tg_clock_note *first = model->samples, *last = first + model->count - 1;
    if (first->error == 0)
        return (struct tg_clock_estimate){first->offset, 0};
    if (time <= first->time) {
        size_t inner = TG_MIN(samples_up_to(model, first->time + RATE_INTERVAL), model->count - 1);
        return extrapolate(model, first, first + inner, time);
    }
    if (time >= last->time) {
        size_t inner = TG_MAX(samples_up_to(model, last->time - RATE_INTERVAL), 1) - 1;
        return extrapolate(model, last, first + inner, time);
    }
    return interpolate(model, first + samples_up_to(model, time) - 1, time);
}

int64_t tg_clock_widest_error(const struct tg_clock_model *model, int64_t begin, int64_t end)
{
    int64_t at_begin = tg_clock_estimate(model, begin).error, at_end = tg_clock_estimate(model, end).error;
    int64_t widest = TG_MAX(at_begin, at_end);
    for (size_t i = 0; i < model->count; i++) {
        const struct tg_clock_note *sample = &model->samples[i];
        int64_t middle = i > 0 ? sample[-1].time + (sample->time - sample[-1].time) / 2 : sample->time;
        int64_t at_middle = middle > begin && middle < end ? tg_clock_estimate(model, middle).error : 0;
        int64_t at_sample = tg_clock_estimate(model, sample->time).error;
        widest = TG_MAX(widest, TG_MAX(at_middle, at_sample));
    }
    return widest;
}
