#ifndef TG_REPORT_PAGE_STRING_H
#define TG_REPORT_PAGE_STRING_H

#include "export/output/json.h"

void tg_write_page_string(struct tg_json *json, const char *key, const char *text);

#endif
