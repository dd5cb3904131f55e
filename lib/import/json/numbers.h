/* Numbers as traces write them. The text need not end in a zero byte. */
#ifndef TG_IMPORT_JSON_NUMBERS_H
#define TG_IMPORT_JSON_NUMBERS_H

#include <stddef.h>

#include "core/model.h"

/* Sums and differences of imported times cannot overflow within this, which is the year 2043. */
#define TG_MAX_TIME (INT64_MAX / 4)

/* A decimal number, with any fraction and exponent, times 10 to the power `scale`, and rounded to the nearest
 * integer without passing through a double. False for other text, and beyond TG_LATEST_TIME. */
bool tg_scale_decimal(const char *text, size_t length, int scale, int64_t *value);

/* Sets the type and value of an argument from a JSON number, or a word such as inf or NaN. */
void tg_number_to_arg(const char *text, size_t length, struct tg_arg *arg);

#endif
