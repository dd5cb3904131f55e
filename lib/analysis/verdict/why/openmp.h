/* Tells from a stack what a thread does in OpenMP. */
#ifndef TG_ANALYSIS_VERDICT_WHY_OPENMP_H
#define TG_ANALYSIS_VERDICT_WHY_OPENMP_H

#include "store/samples.h"

enum tg_openmp_role {
    TG_OUTSIDE_OPENMP,
    TG_IN_A_REGION,
    TG_WAITS_FOR_TEAM,
    TG_WAITS_FOR_LOCK,
};

/* The outermost place comes first. */
enum tg_openmp_role tg_openmp_role_of(const struct tg_frames *frames, const struct tg_place *const *stack,
                                      size_t depth);

#endif
