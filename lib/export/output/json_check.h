/* A trace is input too, so what it calls JSON is checked before it is copied into a document. */
#ifndef TG_EXPORT_OUTPUT_JSON_CHECK_H
#define TG_EXPORT_OUTPUT_JSON_CHECK_H

#include <stdbool.h>

/* Strictly, and nested no more than 64 deep. */
bool tg_is_one_json_value(const char *text);

#endif
