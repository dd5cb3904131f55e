/* Reads a JSON dump into the values that its pickle would give. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_JSON_H
#define TG_IMPORT_FLIGHT_RECORDER_JSON_H

#include "import/flight_recorder/value.h"

/* Returns the file's object with only a dump's keys, so that a large file of another kind takes no memory.
 * The caller releases it. A failure is left in `values`. */
struct tg_value tg_read_json_dump(struct tg_values *values, const char *path);

#endif
