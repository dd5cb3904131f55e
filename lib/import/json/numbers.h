/* Parses JSON numbers exactly: a double cannot hold nanoseconds since 1970. No text here needs a zero byte at
 * its end. */
#ifndef TG_IMPORT_JSON_NUMBERS_H
#define TG_IMPORT_JSON_NUMBERS_H

#include <stddef.h>

#include "core/model.h"

/* Imported times lie within this limit, which is the year 2043, so their sums and differences cannot
 * overflow. */
#define TG_MAX_TIME (INT64_MAX / 4)

/* Parses a decimal number with any fraction and exponent, multiplies it by 10 to the power `scale`, and
 * rounds it to the nearest integer. Returns false for other text, and for results beyond TG_MAX_TIME. */
bool tg_scale_decimal(const char *text, size_t length, int scale, int64_t *value);

/* Sets the type and value of an argument from a JSON number, or from a bare word such as inf or NaN. */
void tg_number_to_arg(const char *text, size_t length, struct tg_arg *arg);

#endif
