/* The judge gives the verdict on a window, or the diagnosis of a hang, for the monitor. It is a process of
 * its own, since that work may take long and much memory, and the agent must go on storing packets. */
#ifndef TG_AGENT_MONITOR_JUDGE_H
#define TG_AGENT_MONITOR_JUDGE_H

#include <sys/types.h>

#include "analysis/verdict/peers.h"

#define TG_MODE_JUDGE "judge"

struct tg_question {
    bool is_hang, is_stall;
    int64_t window;           /* It is TG_NONE if only the summaries can be judged. */
    struct tg_interval steps; /* The summaries of these are judged if the window gives no verdict. */
    struct tg_interval times; /* They take the place of steps in a job without, and are Unix times. */
    int64_t since_step;       /* The findings get this, unless it is TG_NONE. */
    int slowed_by;            /* The job has slowed down together with this rank, or it is TG_NONE. */
};

/* A zeroed answer says nothing. It owns its ranks and texts. */
struct tg_answer {
    struct tg_answer_head {
        bool has_found;    /* There are findings, or ranks that are stuck. */
        bool is_chore;     /* The first finding lies in a chore (analysis/monitor/routines.h). */
        bool is_of_window; /* The verdict is that of the window, and not of the summaries. */
        double gain;
        int64_t since_step; /* It is the question's, or a better one. */
    } head;
    struct tg_ranks ranks;
    char *words, *json; /* The second is the list of findings, or the diagnosis. */
};

struct tg_judge {
    pid_t process; /* It is 0 unless a judge is at work. */
    int file;
    int64_t started_at;
};

/* Returns false, with a message, if no judge can be started. */
bool tg_judge_start(struct tg_judge *judge, const char *trace, struct tg_question question);

/* Returns false while the judge is at work. One that has failed leaves a zeroed answer. */
bool tg_judge_collect(struct tg_judge *judge, struct tg_answer *answer);
void tg_judge_stop(struct tg_judge *judge);

void tg_answer_free(struct tg_answer *answer);

/* This is the judge's process. Its standard output is the file that has the question, and takes the answer.
 */
bool tg_judge_main(const char *trace);

#endif
