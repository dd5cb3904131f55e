/* The numbers that decide a verdict. docs/stragglers.md lists them for users. */
#ifndef TG_ANALYSIS_VERDICT_PARAMETERS_H
#define TG_ANALYSIS_VERDICT_PARAMETERS_H

struct tg_parameters {
    /* The noise test. A deviation is that of the difference between two healthy peers in one period. */
    double min_delay;   /* a smaller share of a period's work is never a delay */
    double prior_noise; /* the least deviation in a lone period, as a share of its work; it falls with more */
    double stands_out;  /* deviations that make one period's excess a delay */
    double run_score;   /* deviations that a run of periods must add up to; see comparison.c */
    double confidence;  /* standard errors that are taken off a delay before its gain is judged */

    /* Shares of the run that a cure must save. */
    double minor_gain;  /* to be mentioned */
    double min_gain;    /* to be a finding */
    double plain_gain;  /* the same where a rank always takes far longer than its peers for one named thing */
    double moving_gain; /* the same for stalls that move, since the noise of all ranks adds up in those */
    double jitter_gain; /* the same for differences that do not stand out, and transfers with no link */

    /* Grouping and labels. */
    double most;       /* the share of a delay, or of the periods, that stands for the whole */
    double comparable; /* a delay of this share of another is of its size */
    double explains;   /* activities that hold this share of a rank's extra time are its causes */
    double more_work;  /* this many times the peers' blocks, operators or bytes is more work */

    double notable; /* the share of the time from which a bottleneck or a blind spot is told */
};

extern const struct tg_parameters tg_default_parameters;

#endif
