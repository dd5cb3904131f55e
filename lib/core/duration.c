#include "core/duration.h"

#include <math.h>
#include <stdio.h>

#include "core/array.h"

struct tg_duration_text tg_duration(int64_t nanoseconds)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double value = (double)nanoseconds;
    size_t unit = 0;
    for (; fabs(value) >= 999.95 && unit + 1 < TG_COUNT(units); unit++)
        value /= 1000;
    struct tg_duration_text duration;
    snprintf(duration.text, sizeof duration.text, "%.*f %s",
             unit == 0   ? 0
             : unit == 3 ? 2
                         : 1,
             value, units[unit]);
    return duration;
}
