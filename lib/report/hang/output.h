/* Writes the diagnosis of a hang: as text for people (text.c), and as JSON for scripts (json.c). The text
 * is shortened to a few lines of each kind, and the JSON is complete. */
#ifndef TG_REPORT_HANG_OUTPUT_H
#define TG_REPORT_HANG_OUTPUT_H

#include <stdio.h>

#include "analysis/hang/diagnosis.h"
#include "export/output/json.h"

void tg_print_hang(FILE *out, const struct tg_diagnosis *diagnosis);
void tg_write_hang(struct tg_json *json, const struct tg_diagnosis *diagnosis);

#endif
