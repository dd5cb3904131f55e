#include "checkup.h"

#include <stdarg.h>
#include <stdio.h>

struct tg_checkup tg_checkup_of(enum tg_health health, const char *fix, const char *format, ...)
{
    struct tg_checkup checkup = {.health = health, .fix = fix};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(checkup.finding, sizeof checkup.finding, format, arguments);
    va_end(arguments);
    return checkup;
}
