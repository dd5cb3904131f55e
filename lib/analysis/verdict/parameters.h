/* The thresholds that decide a verdict. parameters.c has their values, and docs/method.md lists them for
 * users. */
#ifndef TG_ANALYSIS_VERDICT_PARAMETERS_H
#define TG_ANALYSIS_VERDICT_PARAMETERS_H

enum {
    TG_MIN_RECURRENCES = 3,   /* a delay in fewer periods is a one-off */
    TG_MIN_TREND_PERIODS = 6, /* fewer periods cannot show a trend, or confirm weak evidence */
};

struct tg_parameters {
    /* The noise test. A "deviation" is the standard deviation of the difference between two healthy peers in
     * one period. */
    double min_delay;   /* an excess below this share of a period's work is never a delay */
    double prior_noise; /* a deviation is at least this share of the work, divided by the periods */
    double stands_out;  /* one period's excess is a delay from this many deviations */
    double run_score;   /* consecutive periods must add up to this many; see comparison.c */
    double confidence;  /* this many standard errors are taken off a delay before it is judged */

    /* The share of the run that fixing a delay must save. */
    double minor_gain;  /* to be a minor finding */
    double min_gain;    /* to be a finding */
    double plain_gain;  /* to be a finding, if a rank is always far slower in one named activity */
    double moving_gain; /* to be a finding, if it moves: the noise of all ranks adds up in those */
    double jitter_gain; /* to be a finding, if it is jitter or a slow transfer with no known link */

    /* Grouping and describing. */
    double most;       /* this share of a delay, or of the periods, counts as "most" */
    double comparable; /* a delay of at least this share of another is comparable to it */
    double explains;   /* activities that hold this share of a rank's extra time are its causes */
    double more_work;  /* this many times the peers' blocks, operators or bytes is more work */

    double
        alert_gain; /* the monitor alerts from this share of the time, if a delay's removal would save it */

    double notable; /* a bottleneck or a blind spot is reported from this share of the time */
};

extern const struct tg_parameters tg_default_parameters;

#endif
