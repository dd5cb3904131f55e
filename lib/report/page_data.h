/* The JSON that page.js draws. In its strings, % and < are percent-encoded, so that no name can end the
 * script. */
#ifndef TG_REPORT_PAGE_DATA_H
#define TG_REPORT_PAGE_DATA_H

#include "analysis/verdict/stragglers.h"
#include "export/output/json.h"

void tg_write_page_data(struct tg_json *json, struct tg_stragglers *result);

#endif
