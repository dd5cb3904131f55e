/* The asking side: the states of all ranks of a job. */
#ifndef TG_ANALYSIS_HANG_SURVEY_H
#define TG_ANALYSIS_HANG_SURVEY_H

#include "analysis/hang/exchange.h"
#include "analysis/hang/state.h"

struct tg_survey {
    struct tg_path path;
    int world_size;
    int64_t asked_for;             /* how long the last request took */
    bool may_run, seems_to_run;    /* with the latter, answers are worth a longer wait */
    struct tg_rank_state **states; /* by rank; NULL where there is none */
    bool *answered;                /* the last request; otherwise the state was saved earlier */
    int answer_count, damaged_count;
};

/* False, with a message, if the trace cannot be read. */
bool tg_survey_open(struct tg_survey *survey, const char *trace);
void tg_survey_close(struct tg_survey *survey);

/* Reads what ranks have saved, without asking. */
void tg_survey_read(struct tg_survey *survey);

/* Leaves the request until all ranks have answered, or none has for a while. False, with the cause in errno,
 * if it cannot be written. */
bool tg_survey_ask(struct tg_survey *survey, const char *name, struct tg_watch_request request);

#endif
