/* Reads the plain values of a pickle, and executes nothing. */
#ifndef TG_IMPORT_FLIGHT_RECORDER_PICKLE_H
#define TG_IMPORT_FLIGHT_RECORDER_PICKLE_H

#include "import/flight_recorder/value.h"

#define TG_PICKLE_FIRST_BYTE '\x80'

/* Returns the file's value, which the caller releases. A failure is left in `values`. */
struct tg_value tg_read_pickle(struct tg_values *values, const char *path);

#endif
