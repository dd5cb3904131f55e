/* Validates JSON text. A trace may be damaged, so an argument that it calls JSON is checked before it is
 * copied into an export. */
#ifndef TG_EXPORT_OUTPUT_JSON_CHECK_H
#define TG_EXPORT_OUTPUT_JSON_CHECK_H

#include <stdbool.h>

/* Whether the text is exactly one value of strict JSON, nested no more than 64 deep. */
bool tg_is_one_json_value(const char *text);

#endif
