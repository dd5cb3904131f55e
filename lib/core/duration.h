/* Formats durations for people to read. The text is returned by value, so it needs no freeing. */
#ifndef TG_CORE_DURATION_H
#define TG_CORE_DURATION_H

#include <stdint.h>

struct tg_duration_text {
    char text[32];
};

/* Returns the duration with a fitting unit, such as "15.0 ms". */
struct tg_duration_text tg_duration(int64_t nanoseconds);

#endif
