/* Tells the reader of an analysis that names were folded (analysis/folding.h). */
#ifndef TG_REPORT_FOLDING_NOTE_H
#define TG_REPORT_FOLDING_NOTE_H

#include <stdio.h>

#include "analysis/folding.h"
#include "export/output/json.h"

struct tg_folding_note {
    char text[256];
};

struct tg_folding_note tg_folding_note(const struct tg_folding *folding);

/* These two write nothing if nothing was folded. */
void tg_print_folding(FILE *out, const struct tg_folding *folding);
void tg_write_folding(struct tg_json *json, const struct tg_folding *folding);

#endif
