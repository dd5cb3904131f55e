/* The graph of a large trace would not fit in memory. Such a trace is cut into sections, between steps if it
 * has them and else by time, and each section is judged alone. */
#ifndef TG_ANALYSIS_VERDICT_SECTIONS_H
#define TG_ANALYSIS_VERDICT_SECTIONS_H

#include "store/cursor.h"

struct tg_sections {
    TG_ARRAY(struct tg_selection) selections; /* in order; the caller's own if it fits */
    bool are_steps;
};

struct tg_sections tg_cut_into_sections(const struct tg_trace *trace, const struct tg_selection *selection,
                                        int64_t memory);

#endif
