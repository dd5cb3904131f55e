#include "analysis/verdict/parameters.h"

const struct tg_parameters tg_default_parameters = {
    .min_delay = 0.02,
    .prior_noise = 0.03,
    .stands_out = 5,
    .run_score = 7,
    .confidence = 2,

    .minor_gain = 0.01,
    .min_gain = 0.04,
    .plain_gain = 0.02,
    .moving_gain = 0.06,
    .jitter_gain = 0.10,

    .most = 2.0 / 3,
    .comparable = 0.25,
    .explains = 0.85,
    .more_work = 1.1,

    .alert_gain = 0.06,

    .notable = 0.10,
};
