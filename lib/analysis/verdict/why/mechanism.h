/* Decides by what mechanism a delay comes about, as a pure function of what was measured on both sides. */
#ifndef TG_ANALYSIS_VERDICT_WHY_MECHANISM_H
#define TG_ANALYSIS_VERDICT_WHY_MECHANISM_H

#include "analysis/verdict/explanation.h"
#include "analysis/verdict/why/states.h"

/* One side's measurements, in weighted nanoseconds. The team is the other threads of the same processes, over
 * the same time. */
struct tg_side_evidence {
    double compared;
    struct tg_state_times threads, team;
    /* By state, the sampled time in OpenMP's run-time library, where a thread only waits for others. */
    double in_openmp[TG_SAMPLE_STATE_COUNT], team_in_openmp[TG_SAMPLE_STATE_COUNT];
    double team_in_regions[TG_SAMPLE_STATE_COUNT]; /* This is the team's sampled time in parallel regions. */
    double spun_for_locks;                         /* OpenMP's locks spin before they sleep. */
    double collecting;
    /* The recording threads were sampled for this long while they waited for Python's GIL, and the team while
     * it held that. */
    double awaits_gil, team_holds_gil;
    const struct tg_surroundings *surroundings;
};

/* Says whether most of the extra blocked time looks like a wait for the GIL. */
bool tg_is_blocked_by_gil(const struct tg_side_evidence *own, const struct tg_side_evidence *peers);

/* Sets the mechanism, its shares, `runnable` and `is_in_openmp`. `sampled` gets, by mechanism, the extra time
 * that the samples should show of it, which is CPU time for running code. */
void tg_find_mechanism(struct tg_explanation *why, const struct tg_side_evidence *own,
                       const struct tg_side_evidence *peers, double sampled[TG_MECHANISM_COUNT]);

/* Does the same for a delay on GPUs. */
void tg_find_gpu_mechanism(struct tg_explanation *why, const struct tg_surroundings *own,
                           const struct tg_surroundings *peers);

#endif
