/* Writes a user's name into the JSON of the HTML page. The characters % and < are percent-encoded, so that no
 * name can end the script element, and page.js decodes them. A long name is shortened. */
#ifndef TG_REPORT_PAGE_STRING_H
#define TG_REPORT_PAGE_STRING_H

#include "export/output/json.h"

void tg_write_page_string(struct tg_json *json, const char *key, const char *text);

#endif
