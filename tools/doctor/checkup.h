/* The result of one of doctor's checks. It is plain data, because a child process writes it for its parent.
 */
#ifndef TG_DOCTOR_CHECKUP_H
#define TG_DOCTOR_CHECKUP_H

#include <limits.h>

enum tg_health {
    TG_WORKS,
    TG_LIMITED, /* tracing works, but something is missing from it */
    TG_BROKEN,  /* no trace can be made */
};

struct tg_checkup {
    enum tg_health health;
    char finding[2 * PATH_MAX];
    const char *fix; /* a string literal, which has the same address in the parent; NULL if there is none */
};

/* Makes a result whose finding is the formatted text. */
struct tg_checkup tg_checkup_of(enum tg_health health, const char *fix, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
