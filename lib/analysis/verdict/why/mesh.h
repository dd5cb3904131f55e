/* Finds where the late ranks lie in their device mesh, from a text such as "dp=1/2,tp=0/2" on their forward
 * passes. */
#ifndef TG_ANALYSIS_VERDICT_WHY_MESH_H
#define TG_ANALYSIS_VERDICT_WHY_MESH_H

#include "analysis/verdict/verdict.h"

/* Sets the `coordinates` of every finding, minor ones too. Returns false if the trace is damaged. */
bool tg_find_coordinates(struct tg_verdict *verdict, const struct tg_trace *trace,
                         const struct tg_selection *selection);

#endif
