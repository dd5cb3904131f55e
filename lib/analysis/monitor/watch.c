#include "analysis/monitor/watch.h"

#include <math.h>
#include <string.h>

#include "analysis/monitor/levels.h"
#include "analysis/monitor/onset.h"
#include "analysis/verdict/parameters.h"
#include "analysis/verdict/statistics.h"
#include "core/clock.h"

#define QUARTILES_IN_DEVIATIONS 1.349 /* They are so far apart in a normal distribution. */
#define QUIET_AFTER_A_STALL (600 * TG_SECOND)

/* A quiet machine does not slow a whole job down by this share. */
#define PLAIN_SLOWDOWN 0.25

enum {
    USUAL_BLOCKS = 96,
    MIN_USUAL_BLOCKS = 8,
    BLOCKS_OF_DOUBT = 240,
    FIRST_PERIODS = 3, /* What began within these has been so from the start. */
    PERIODS_BEFORE_A_STALL = 6,
};

static const struct tg_parameters *const parameters = &tg_default_parameters;

void tg_watch_open(struct tg_watch *watch, int world_size, const char *recorded)
{
    *watch = (struct tg_watch){.levels = tg_allocate((size_t)world_size, sizeof(double)),
                               .peaks = tg_allocate((size_t)world_size, sizeof(double)),
                               .known_levels = tg_allocate((size_t)world_size, sizeof(double))};
    tg_course_open(&watch->course, world_size, recorded);
}

static void forget_incidents(struct tg_watch *watch)
{
    while (watch->incidents.count > 0)
        free(watch->incidents.items[--watch->incidents.count].ranks.items);
}

void tg_watch_free(struct tg_watch *watch)
{
    forget_incidents(watch);
    tg_course_free(&watch->course);
    free(watch->incidents.items);
    free(watch->levels);
    free(watch->peaks);
    free(watch->known_levels);
}

void tg_watch_add(struct tg_watch *watch, int rank, const struct tg_batch *batch, int64_t to_wall)
{
    if (!tg_course_add(&watch->course, rank, batch, to_wall))
        return;
    forget_incidents(watch);
    memset(watch->known_levels, 0, (size_t)watch->course.world_size * sizeof(double));
    *watch = (struct tg_watch){watch->course, watch->levels, watch->incidents, .peaks = watch->peaks,
                               .known_levels = watch->known_levels};
}

static void note_stall(struct tg_watch *watch, struct tg_stall_seen stall, int64_t end)
{
    /* Timed summaries go on through a stall, and the program's iterations do not. */
    struct tg_occasion occasion = {stall.rank, stall.periods.first - watch->stalled_periods, stall.start,
                                   stall.extra};
    if (!watch->course.has_steps)
        watch->stalled_periods += llround(stall.extra / TG_TIMED_SUMMARY_LENGTH);
    const struct tg_routine *routine = tg_routines_note(&watch->stalls_seen, occasion, &watch->origin);
    watch->stall_count++;
    if (routine->is_regular || (watch->stall.kind && watch->stall.after > stall.usual + stall.extra))
        return;
    watch->stall =
        (struct tg_sign){TG_STALL,
                         stall.rank,
                         {TG_MAX(stall.periods.first - PERIODS_BEFORE_A_STALL, watch->course.first), end},
                         stall.periods.first,
                         stall.start,
                         stall.usual,
                         stall.usual + stall.extra,
                         routine->count < TG_MIN_RECURRENCES};
}

bool tg_watch_advance(struct tg_watch *watch)
{
    bool has_advanced = false;
    for (const struct tg_course_period *period; (period = tg_course_advance(&watch->course));) {
        struct tg_stall_seen stall;
        if (!watch->origin.time)
            watch->origin = (struct tg_occasion){TG_NONE, period->number, period->start};
        if (tg_stalls_follow(&watch->stalls, period, &stall))
            note_stall(watch, stall, period->number + 1);
        has_advanced = true;
    }
    return has_advanced;
}

/* Returns a quantile of the paces of these blocks, or 0 if there are none. */
static double pace_in(const struct tg_watch *watch, struct tg_interval blocks, double share)
{
    struct tg_weighted paces[TG_KEPT_BLOCKS];
    struct tg_weighted_values values = {paces};
    for (int64_t index = TG_MAX(blocks.first, 0); index < blocks.end; index++)
        paces[values.count++] = (struct tg_weighted){tg_pace_of(tg_course_block(&watch->course, index)), 1};
    return tg_quantile(&values, share);
}

/* Returns the share by which a pace must exceed that of these blocks to stand out from their spread. */
static double outstanding_rise(const struct tg_watch *watch, struct tg_interval blocks)
{
    double spread =
        (pace_in(watch, blocks, 0.75) - pace_in(watch, blocks, 0.25)) / pace_in(watch, blocks, 0.5);
    return fmax(parameters->stands_out * spread / QUARTILES_IN_DEVIATIONS, parameters->alert_gain);
}

static struct tg_interval last_blocks(const struct tg_watch *watch, int64_t count)
{
    return (struct tg_interval){watch->course.block_count - count, watch->course.block_count};
}

static struct tg_interval usual_blocks(const struct tg_watch *watch, int64_t end)
{
    int64_t oldest = watch->course.block_count + 1 - TG_KEPT_BLOCKS;
    return (struct tg_interval){TG_MAX(TG_MAX(watch->usual_from, end - USUAL_BLOCKS), oldest), end};
}

double tg_present_pace(const struct tg_watch *watch)
{
    return pace_in(watch, last_blocks(watch, TG_SHOWN_BLOCKS), 0.5);
}

double tg_usual_pace(const struct tg_watch *watch)
{
    if (watch->incidents.count > 0)
        return watch->incidents.items->sign.before;
    return pace_in(watch, usual_blocks(watch, watch->course.block_count), 0.5);
}

double tg_slowdown_of_gain(double gain)
{
    return gain / fmax(1 - gain, 0.01);
}

/* Sets when the sign's slowdown began, and the paces before and after that. */
static void date_sign(const struct tg_watch *watch, struct tg_sign *sign, double usual)
{
    const struct tg_course *course = &watch->course;
    const struct tg_course_block *shown = tg_course_block(course, course->block_count - TG_SHOWN_BLOCKS);
    const struct tg_course_block *last = tg_course_block(course, course->block_count - 1);
    int64_t oldest =
        tg_course_block(course, TG_MAX(course->block_count + 1 - TG_KEPT_BLOCKS, 0))->periods.first;
    struct tg_baseline baseline = {sign->rank, sign->rank == TG_NONE ? 0 : watch->known_levels[sign->rank],
                                   usual};
    struct tg_onset onset = tg_find_onset(course, baseline, (struct tg_interval){oldest, last->periods.end});
    sign->since = onset.period;
    sign->since_time = onset.time;
    sign->periods = (struct tg_interval){TG_MAX(sign->since, shown->periods.first), last->periods.end};

    int64_t block = course->block_count - 1;
    while (block > 0 && tg_course_block(course, block)->periods.first > TG_MAX(sign->since, oldest))
        block--;
    struct tg_interval before = usual_blocks(watch, block);
    sign->before = before.end - before.first >= TG_MIN_RECURRENCES ? pace_in(watch, before, 0.5) : 0;
    sign->after = tg_present_pace(watch);
    sign->has_slowed =
        sign->before > 0 && sign->after >= sign->before * (1 + outstanding_rise(watch, before));
    if (sign->since <= course->first + FIRST_PERIODS)
        sign->since = sign->since_time = TG_NONE;
}

static struct tg_routine *routine_of(struct tg_watch *watch, const struct tg_sign *sign)
{
    double size = sign->before > 0 ? fmax(sign->after / sign->before - 1, parameters->alert_gain) : 1;
    return tg_routines_note(&watch->slowdowns_seen,
                            (struct tg_occasion){sign->rank, sign->since, sign->since_time, size}, NULL);
}

/* A level that has been judged already must double to count again. */
static bool is_newly_slow(const struct tg_watch *watch, int rank)
{
    return watch->levels[rank] >= 2 * watch->known_levels[rank] + parameters->alert_gain;
}

static struct tg_sign look_at_ranks(struct tg_watch *watch)
{
    struct tg_sign sign = {TG_SLOW_RANK, TG_NONE};
    for (int rank = 0; rank < watch->course.world_size; rank++) {
        if (3 * watch->peaks[rank] < watch->known_levels[rank])
            watch->known_levels[rank] = 0;
        if (is_newly_slow(watch, rank) &&
            (sign.rank == TG_NONE || watch->levels[rank] > watch->levels[sign.rank]))
            sign.rank = rank;
    }
    if (sign.rank == TG_NONE)
        return (struct tg_sign){0};
    date_sign(watch, &sign, 0);
    return sign;
}

/* Returns by what share the pace must rise. The speed of a machine wanders, the more so the noisier its steps
 * are, and a short past shows little of that. Without steps, the program may just be doing something else. A
 * plain slowdown is held only against the quicker blocks, since warming up and chores lengthen the others. */
static double needed_rise(const struct tg_watch *watch, struct tg_interval usual, double pace)
{
    double of_steps = (tg_beat_quantile(&watch->stalls, 0.35) - tg_beat_quantile(&watch->stalls, 0.1)) / pace;
    double of_quicker = 2 * (1 - pace_in(watch, usual, 0.25) / pace) / QUARTILES_IN_DEVIATIONS;
    double plain = fmax(parameters->stands_out * of_quicker, PLAIN_SLOWDOWN);
    double slight = fmax(fmax(outstanding_rise(watch, usual), parameters->stands_out * of_steps),
                         parameters->alert_gain + 1 / (double)(usual.end - usual.first));
    return watch->course.has_steps && watch->incidents.count == 0 ? fmin(slight, plain) : plain;
}

static struct tg_sign look_at_job(struct tg_watch *watch)
{
    struct tg_interval latest = last_blocks(watch, TG_LATEST_BLOCKS),
                       usual = usual_blocks(watch, latest.first);
    if (usual.end - usual.first < MIN_USUAL_BLOCKS)
        return (struct tg_sign){0};
    double pace = pace_in(watch, usual, 0.5);
    double reached = pace_in(watch, latest, (TG_LATEST_BLOCKS - TG_SHOWN_BLOCKS + 0.5) / TG_LATEST_BLOCKS);
    if (reached < pace * (1 + needed_rise(watch, usual, pace)))
        return (struct tg_sign){0};
    struct tg_sign sign = {TG_SLOW_JOB, TG_NONE};
    date_sign(watch, &sign, pace);
    sign.before = pace;
    return sign;
}

static double highest_of(const double *by_rank, const struct tg_ranks *ranks)
{
    double highest = 0;
    for (size_t i = 0; i < ranks->count; i++)
        highest = fmax(highest, by_rank[ranks->items[i]]);
    return highest;
}

static bool are_all_in(const struct tg_ranks *ranks, const struct tg_incident *incidents, size_t count)
{
    for (size_t i = 0; i < ranks->count; i++) {
        bool is_known = false;
        for (size_t k = 0; k < count; k++)
            is_known |= tg_has_rank(&incidents[k].ranks, ranks->items[i]);
        if (!is_known)
            return false;
    }
    return true;
}

static bool are_all_known(const struct tg_watch *watch, const struct tg_ranks *ranks)
{
    return are_all_in(ranks, watch->incidents.items, watch->incidents.count);
}

/* Two thirds of the slowdown must have gone, in three quarters of the latest blocks. */
static bool is_over(const struct tg_watch *watch, const struct tg_incident *incident)
{
    if (watch->course.block_count - incident->block < TG_SHOWN_BLOCKS)
        return false;
    if (incident->level > 0)
        return 3 * highest_of(watch->peaks, &incident->ranks) < incident->level;
    return 3 * (pace_in(watch, last_blocks(watch, TG_LATEST_BLOCKS), 0.75) - incident->sign.before) <
           incident->sign.after - incident->sign.before;
}

/* A rank that has got worse has several incidents, and has recovered only when its first is over too. */
static struct tg_sign look_for_recovery(struct tg_watch *watch)
{
    for (size_t i = watch->incidents.count; i-- > 0;) {
        struct tg_incident *incident = &watch->incidents.items[i];
        if (!is_over(watch, incident))
            continue;
        struct tg_sign sign = incident->sign;
        if (sign.since != TG_NONE)
            routine_of(watch, &sign)->duration = (double)(watch->course.next - sign.since);
        sign.kind = TG_RECOVERY;
        sign.ranks = incident->ranks;
        sign.after = tg_present_pace(watch);
        memmove(incident, incident + 1, (--watch->incidents.count - i) * sizeof *incident);
        watch->usual_from = watch->course.block_count - TG_SHOWN_BLOCKS;
        if (sign.ranks.count == 0 || !are_all_in(&sign.ranks, watch->incidents.items, i))
            return sign;
        free(sign.ranks.items);
    }
    return (struct tg_sign){0};
}

/* A slowdown that comes at regular intervals, and has passed before, is given time to pass again. */
static bool holds_back(struct tg_watch *watch, struct tg_sign sign)
{
    const struct tg_routine *routine =
        sign.since != TG_NONE && sign.before > 0 ? routine_of(watch, &sign) : NULL;
    if (!routine || !routine->is_regular || routine->duration == 0)
        return false;
    watch->held = (struct tg_incident){.sign = sign, .block = watch->course.block_count};
    watch->held_until = sign.since + (int64_t)(2 * routine->duration);
    return true;
}

static struct tg_interval shown_periods(const struct tg_course *course)
{
    return (struct tg_interval){tg_course_block(course, course->block_count - TG_SHOWN_BLOCKS)->periods.first,
                                course->next};
}

static struct tg_sign follow_held(struct tg_watch *watch)
{
    struct tg_sign sign = watch->held.sign;
    bool has_passed = is_over(watch, &watch->held);
    if (has_passed)
        watch->usual_from = watch->course.block_count - TG_SHOWN_BLOCKS;
    if (has_passed || watch->course.next >= watch->held_until)
        watch->held.sign.kind = TG_NO_SIGN;
    if (has_passed || watch->held.sign.kind)
        return (struct tg_sign){0};
    sign.periods = shown_periods(&watch->course);
    sign.after = tg_present_pace(watch);
    return sign;
}

/* A window may be taken before the slowdown fills it, so a rank that was cleared is judged again on new
 * blocks. One that is a little slower for some seconds may be the machine's noise. After a minute it is not.
 */
static struct tg_sign look_again(struct tg_watch *watch)
{
    struct tg_sign sign = watch->doubted.sign;
    int64_t age = watch->course.block_count - watch->doubted.block;
    bool is_last = age >= BLOCKS_OF_DOUBT;
    if (!sign.kind || (!is_last && (sign.look != TG_FIRST_LOOK || age < TG_SHOWN_BLOCKS)))
        return (struct tg_sign){0};
    watch->doubted.sign.kind = is_last ? TG_NO_SIGN : sign.kind;
    sign.after = tg_present_pace(watch);
    if (watch->levels[sign.rank] < parameters->alert_gain ||
        sign.after < sign.before * (1 + parameters->alert_gain))
        return (struct tg_sign){0};
    watch->doubted.sign.kind = TG_NO_SIGN;
    sign.periods = shown_periods(&watch->course);
    sign.look = is_last ? TG_LAST_LOOK : TG_SECOND_LOOK;
    watch->known_levels[sign.rank] = 0;
    if (is_last)
        sign.has_slowed = true;
    else
        date_sign(watch, &sign, 0);
    return sign;
}

static struct tg_sign look_at_blocks(struct tg_watch *watch)
{
    tg_find_levels(&watch->course, watch->levels, watch->peaks);
    struct tg_sign sign = look_for_recovery(watch);
    if (sign.kind)
        return sign;
    if (watch->held.sign.kind)
        return follow_held(watch);
    if ((sign = look_again(watch)).kind)
        return sign;
    sign = look_at_ranks(watch);
    sign = sign.kind ? sign : look_at_job(watch);
    if (sign.kind)
        return holds_back(watch, sign) ? (struct tg_sign){0} : sign;
    if (!watch->course.is_blind || watch->has_looked_blind || watch->course.world_size == 1)
        return sign;
    watch->has_looked_blind = true;
    return (struct tg_sign){TG_BLIND_JOB, TG_NONE, shown_periods(&watch->course),
                            TG_NONE,      TG_NONE, .after = tg_present_pace(watch)};
}

struct tg_sign tg_watch_look(struct tg_watch *watch)
{
    struct tg_sign sign = watch->stall;
    watch->stall = (struct tg_sign){0};
    if (sign.kind || watch->course.block_count < TG_LATEST_BLOCKS ||
        watch->looked_at == watch->course.block_count)
        return sign;
    watch->looked_at = watch->course.block_count;
    return look_at_blocks(watch);
}

/* Programs leave their chores to rank 0, and it takes three stalls to show that they are no routine. */
static bool settle_stall(struct tg_watch *watch, const struct tg_sign *sign, const struct tg_ranks *blamed)
{
    if (are_all_known(watch, blamed) || (sign->may_recur && blamed->count == 1 && blamed->items[0] == 0))
        return false;
    struct tg_occasion *oldest = watch->told_stalls;
    for (struct tg_occasion *told = oldest; told < watch->told_stalls + TG_COUNT(watch->told_stalls);
         told++) {
        if (told->time && told->rank == blamed->items[0] &&
            sign->since_time - told->time < QUIET_AFTER_A_STALL)
            return false;
        oldest = told->time < oldest->time ? told : oldest;
    }
    *oldest = (struct tg_occasion){blamed->items[0], sign->since, sign->since_time};
    return true;
}

/* The time that is lost in each step must have doubled since the user was last told of these ranks. */
static bool is_much_worse(const struct tg_watch *watch, const struct tg_ranks *ranks, double slowdown)
{
    double told = 0;
    for (size_t i = 0; i < ranks->count; i++)
        for (size_t k = 0; k < watch->incidents.count; k++)
            if (tg_has_rank(&watch->incidents.items[k].ranks, ranks->items[i]))
                told = fmax(told, watch->incidents.items[k].slowdown);
    return slowdown >= 2 * told + parameters->alert_gain;
}

bool tg_watch_settle(struct tg_watch *watch, const struct tg_sign *sign, const struct tg_ranks *blamed,
                     double gain)
{
    if (sign->kind == TG_STALL)
        return settle_stall(watch, sign, blamed);
    for (int rank = 0; rank < watch->course.world_size; rank++)
        if (is_newly_slow(watch, rank))
            watch->known_levels[rank] = watch->levels[rank];
    if (blamed->count == 0 && sign->kind == TG_SLOW_RANK && sign->look != TG_LAST_LOOK && sign->before > 0)
        watch->doubted = (struct tg_incident){.sign = *sign, .block = watch->course.block_count};
    if (blamed->count == 0 && sign->kind != TG_SLOW_JOB)
        return false;
    watch->usual_from = watch->course.block_count;
    double slowdown = tg_slowdown_of_gain(gain);
    if (blamed->count > 0 && are_all_known(watch, blamed) && !is_much_worse(watch, blamed, slowdown))
        return false;
    struct tg_incident incident = {.sign = *sign,
                                   .slowdown = slowdown,
                                   .level = highest_of(watch->levels, blamed),
                                   .block = watch->course.block_count};
    for (size_t i = 0; i < blamed->count; i++)
        TG_APPEND(incident.ranks, blamed->items[i]);
    incident.level = 2 * incident.level >= parameters->alert_gain ? incident.level : 0;
    if (sign->before == 0 || (blamed->count > 0 && sign->before >= sign->after))
        incident.sign.before = sign->after * (1 - gain);
    TG_APPEND(watch->incidents, incident);
    return true;
}
