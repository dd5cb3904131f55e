/* What a finding tells of a training job: where its ranks lie in the device mesh, and how many tokens they
 * had. Each tg_say function appends whole sentences, or nothing, with users' names unchanged. */
#ifndef TG_REPORT_TRAINING_H
#define TG_REPORT_TRAINING_H

#include <stdio.h>

#include "analysis/verdict/verdict.h"
#include "export/output/json.h"

/* Writes the keys "coordinates" and "tokens". */
void tg_write_training(struct tg_json *json, const struct tg_explanation *why);

/* The finding must have `tokens`. */
void tg_say_tokens(FILE *out, const struct tg_finding *finding);

void tg_say_coordinates(FILE *out, const struct tg_finding *finding);

#endif
