/* Finds the functions with the most sampled time, on each rank and in the whole job. The caller adds one rank
 * after another, and frees the lists of top rows that it gets. */
#ifndef TG_ANALYSIS_SUMMARY_FUNCTIONS_H
#define TG_ANALYSIS_SUMMARY_FUNCTIONS_H

#include "analysis/function_times.h"

struct tg_function_row {
    struct tg_function function; /* Its texts are indices of the tally's names. */
    int busiest_rank;            /* This rank spends the most time in it, outside MPI. */
    int64_t busiest_total;
};

/* The row with the most time outside MPI comes first. The other fields are as in tg_function_times. */
struct tg_top_functions {
    TG_ARRAY(struct tg_function_row) rows;
    int64_t in_libraries, unknown;
};

/* A zeroed struct is empty. */
struct tg_function_tally {
    int sampled_ranks; /* The means are over these. */
    struct tg_names names;
    struct tg_top_functions job;
    struct tg_map row_of_name;
};

struct tg_top_functions tg_function_tally_add_rank(struct tg_function_tally *tally, int rank,
                                                   const struct tg_function_times *times);
struct tg_top_functions tg_function_tally_end_job(struct tg_function_tally *tally);

void tg_function_tally_free(struct tg_function_tally *tally);

#endif
