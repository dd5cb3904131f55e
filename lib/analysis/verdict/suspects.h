/* Somebody is always last. A suspect is extra time that stands out from the job's noise. Whether it slows the
 * job is for the replay to say. */
#ifndef TG_ANALYSIS_VERDICT_SUSPECTS_H
#define TG_ANALYSIS_VERDICT_SUSPECTS_H

#include "analysis/verdict/stragglers.h"
#include "analysis/verdict/usage.h"

enum tg_rhythm {
    TG_STEADY,
    TG_RECURRING,
    TG_ONE_OFF,
};

/* What curing a suspect takes off one rank's time in one period. */
struct tg_relief {
    int rank;
    uint32_t period;
    int64_t time, of;
};

struct tg_suspect {
    uint32_t subject;
    enum tg_scope scope;
    enum tg_rhythm rhythm;
    TG_ARRAY(int) ranks;
    TG_ARRAY(uint32_t) periods; /* the affected ones */
    TG_ARRAY(struct tg_relief) reliefs;
    int64_t delay;  /* in a typical affected period */
    int64_t total;  /* over those periods */
    bool is_jitter; /* a moving delay on the host that is no more than its noise */
};

struct tg_suspects {
    struct tg_suspect *items;
    size_t count, capacity;
};

void tg_find_suspects(struct tg_suspects *suspects, const struct tg_usage *usage);
void tg_suspect_free(struct tg_suspect *suspect);

#endif
