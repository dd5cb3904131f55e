/* Puts the notices (analysis/notices.h) into sentences and into JSON. */
#ifndef TG_REPORT_NOTICES_H
#define TG_REPORT_NOTICES_H

#include "analysis/notices.h"
#include "export/output/json.h"

/* Returns allocated text, which is empty if the notice does not apply. The caller must escape it. */
char *tg_say_notice(const struct tg_trace *trace, const struct tg_notices *notices, enum tg_notice_kind kind);

void tg_write_notices(struct tg_json *json, const struct tg_trace *trace, const struct tg_notices *notices);

#endif
