#include "analysis/verdict/why/states.h"

#include <math.h>

static void add_state(struct tg_state_bounds *bounds, double time, double duration, double overlap,
                      double weight)
{
    bounds->least += weight * fmax(time - (duration - overlap), 0);
    bounds->even += weight * time * overlap / duration;
    bounds->most += weight * fmin(time, overlap);
}

/* Time that a hypervisor took is waiting for a core too. */
static void add_time(struct tg_state_sums sums[TG_SIDE_COUNT], const struct tg_thread_time *time,
                     const struct tg_overlap *overlap)
{
    for (int side = 0; side < TG_SIDE_COUNT; side++) {
        double length = overlap->length[side], duration = (double)time->duration;
        if (length <= 0)
            continue;
        double weight = overlap->weighted[side] / length;
        sums[side].covered += overlap->weighted[side];
        add_state(&sums[side].running, (double)time->running, duration, length, weight);
        add_state(&sums[side].blocked, (double)time->blocked, duration, length, weight);
        add_state(&sums[side].runnable, fmax(duration - (double)(time->running + time->blocked), 0), duration,
                  length, weight);
    }
}

void tg_add_thread_times(struct tg_state_sums sums[TG_SIDE_COUNT], struct tg_cut_times *cut, int rank,
                         const struct tg_compared_track *track, const struct tg_thread_samples *thread)
{
    for (size_t i = 0; i < thread->times.count; i++) {
        const struct tg_thread_time *time = &thread->times.items[i];
        int64_t end = time->start + time->duration;
        struct tg_overlap overlap = tg_overlap_with(track, time->start, end);
        if (time->start >= cut->section.first && end <= cut->section.end)
            add_time(sums, time, &overlap);
        else if (overlap.length[TG_OWN_SIDE] + overlap.length[TG_PEERS_SIDE] > 0)
            TG_APPEND(cut->parts,
                      (struct tg_cut_time){rank, tg_track_key(&thread->track), *time, overlap, sums});
    }
}

static int by_thread_time(const void *left, const void *right)
{
    const struct tg_cut_time *a = left, *b = right;
    int order = TG_COMPARE(a->rank, b->rank);
    order = order ? order : TG_COMPARE(a->thread, b->thread);
    order = order ? order : TG_COMPARE(a->time.start, b->time.start);
    return order ? order : TG_COMPARE((uintptr_t)a->sums, (uintptr_t)b->sums);
}

void tg_add_cut_times(struct tg_cut_times *cut, int64_t since)
{
    TG_SORT(cut->parts, by_thread_time);
    size_t kept = 0;
    for (size_t i = 0; i < cut->parts.count;) {
        struct tg_cut_time whole = cut->parts.items[i++];
        for (; i < cut->parts.count && by_thread_time(&whole, &cut->parts.items[i]) == 0; i++) {
            for (int side = 0; side < TG_SIDE_COUNT; side++) {
                whole.overlap.length[side] += cut->parts.items[i].overlap.length[side];
                whole.overlap.weighted[side] += cut->parts.items[i].overlap.weighted[side];
            }
        }
        if (whole.time.start >= since)
            add_time(whole.sums, &whole.time, &whole.overlap);
        else
            cut->parts.items[kept++] = whole;
    }
    cut->parts.count = kept;
}

static double within(double value, double least, double most)
{
    return fmax(fmin(value, most), least);
}

static struct tg_state_times by_samples_alone(const struct tg_state_sums *sums)
{
    return (struct tg_state_times){sums->sampled[TG_RUNNING], 0, sums->sampled[TG_BLOCKED],
                                   sums->sampled[TG_BLOCKED_IN_IO], sqrt(sums->squares)};
}

struct tg_state_times tg_estimate_states(const struct tg_state_sums *sums)
{
    if (2 * sums->covered <= sums->compared || sums->covered <= 0)
        return by_samples_alone(sums);
    double running = within(sums->sampled[TG_RUNNING], sums->running.least, sums->running.most);
    double rest = fmax(sums->covered - running, 0), off_cpu = sums->blocked.even + sums->runnable.even;
    double blocked = off_cpu > 0 ? rest * sums->blocked.even / off_cpu : 0;
    blocked = within(blocked, rest - sums->runnable.most, rest - sums->runnable.least);
    blocked = fmin(within(blocked, sums->blocked.least, sums->blocked.most), rest);

    double asleep = sums->sampled[TG_BLOCKED] + sums->sampled[TG_BLOCKED_IN_IO];
    double in_io = asleep > 0 ? blocked * sums->sampled[TG_BLOCKED_IN_IO] / asleep : 0;
    /* The time that nothing covers is taken to be like the rest. */
    double scale = fmax(sums->compared / sums->covered, 1);
    return (struct tg_state_times){
        scale * running, scale * (rest - blocked), scale * (blocked - in_io), scale * in_io,
        scale * fmin(sqrt(sums->squares), (sums->running.most - sums->running.least) / 2)};
}

double tg_blocked_per_sampled(const struct tg_state_sums *sums, struct tg_state_times times)
{
    double sampled = sums->sampled[TG_BLOCKED] + sums->sampled[TG_BLOCKED_IN_IO];
    return sampled > 0 ? fmax((times.blocked + times.in_io) / sampled, 1) : 1;
}
