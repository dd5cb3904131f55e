/* Watches a running job's summaries for signs of trouble. It reads no file and no clock.
 *
 *     summaries --> course.h --+--> blocks --> the verdict's table and noise test --> a rank is slow
 *                              |           --> the job's pace, beside its own past --> the job is slow
 *                              +--> stalls.h                                       --> a stall
 *
 * A sign is only a reason to look. The caller has the verdict judge a window, and tells the watch what that
 * found. The watch then says whether it is news, and later when it is over. */
#ifndef TG_ANALYSIS_MONITOR_WATCH_H
#define TG_ANALYSIS_MONITOR_WATCH_H

#include "analysis/monitor/routines.h"
#include "analysis/monitor/stalls.h"
#include "analysis/verdict/peers.h"

enum tg_sign_kind {
    TG_NO_SIGN,
    TG_SLOW_RANK,
    TG_SLOW_JOB,
    TG_BLIND_JOB, /* The summaries could not show a rank that is slow from the start. */
    TG_STALL,
    TG_RECOVERY,
};

/* A rank that the verdict has cleared is judged twice more if it stays slow. */
enum tg_look {
    TG_FIRST_LOOK,
    TG_SECOND_LOOK,
    TG_LAST_LOOK
};

struct tg_sign {
    enum tg_sign_kind kind;
    int rank;                   /* This is the likeliest culprit, or TG_NONE. */
    struct tg_interval periods; /* These show it. */
    int64_t since, since_time;  /* Both are TG_NONE if it has been so from the start. */
    double before, after;  /* These are paces, or the lengths of beats. The first is 0 if it is unknown. */
    bool may_recur;        /* Too few stalls like this one have been seen to tell whether it is a routine. */
    bool has_slowed;       /* The pace has changed by more than it used to. */
    struct tg_ranks ranks; /* A recovery's ranks. The sign owns them. */
    enum tg_look look;
};

/* A slowdown of which the user has been told. */
struct tg_incident {
    struct tg_ranks ranks; /* They are none for a slowdown of the whole job. */
    struct tg_sign sign;
    double slowdown; /* This is what the verdict found the ranks to cost. */
    double level;    /* It is 0 unless the summaries showed the ranks to be slow. */
    int64_t block;
};

struct tg_watch {
    struct tg_course course;
    double
        *levels; /* By rank, this is the share of the time by which it is lastingly slower than its peers. */
    TG_ARRAY(struct tg_incident) incidents;
    struct tg_stalls stalls;
    int64_t stall_count;

    /* The rest is private. */
    double *peaks, *known_levels;
    int64_t looked_at, usual_from; /* They count blocks. */
    bool has_looked_blind;
    struct tg_sign stall;
    struct tg_incident held; /* This one seems a routine, and the user has not been told of it. */
    int64_t held_until, stalled_periods;
    struct tg_incident doubted; /* The verdict has not confirmed this one. */
    struct tg_routines stalls_seen, slowdowns_seen;
    struct tg_occasion origin, told_stalls[8];
};

/* `recorded` lists the ranks that will send summaries. */
void tg_watch_open(struct tg_watch *watch, int world_size, const char *recorded);
void tg_watch_free(struct tg_watch *watch);

/* Adds a batch's summaries, whose starts become Unix times by adding `to_wall`. */
void tg_watch_add(struct tg_watch *watch, int rank, const struct tg_batch *batch, int64_t to_wall);

/* Takes in the periods that have become complete. Returns whether there were any. */
bool tg_watch_advance(struct tg_watch *watch);

/* Returns the next sign, if there is one. Each but a recovery must be settled before the next look. */
struct tg_sign tg_watch_look(struct tg_watch *watch);

/* Takes the ranks that the verdict has blamed, in ascending order, and the share of the time that they cost.
 * Returns whether the user should be alerted. */
bool tg_watch_settle(struct tg_watch *watch, const struct tg_sign *sign, const struct tg_ranks *blamed,
                     double gain);

/* These return the job's present pace, and its usual one. Each is 0 until it is known. */
double tg_present_pace(const struct tg_watch *watch);
double tg_usual_pace(const struct tg_watch *watch);

/* Returns by what share a job takes longer than it need, if a cure would save this share of its time. */
double tg_slowdown_of_gain(double gain);

#endif
