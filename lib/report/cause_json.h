/* The keys of a finding that say where its time went, and why. docs/stragglers.md documents each. */
#ifndef TG_REPORT_CAUSE_JSON_H
#define TG_REPORT_CAUSE_JSON_H

#include "analysis/verdict/stragglers.h"
#include "export/output/json.h"

void tg_write_cause(struct tg_json *json, const struct tg_stragglers *result,
                    const struct tg_finding *finding);

#endif
