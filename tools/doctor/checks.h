/* What `doctor` looks at. Each check runs in a process of its own, so it may load anything. */
#ifndef TG_DOCTOR_CHECKS_H
#define TG_DOCTOR_CHECKS_H

#include "core/settings.h"

enum tg_health {
    TG_WORKS,
    TG_LIMITED, /* tracing works, without something */
    TG_BROKEN,
};

struct tg_checkup {
    enum tg_health health;
    char finding[2 * PATH_MAX];
    const char *fix; /* a literal; NULL if all is well */
};

struct tg_checkup tg_checkup_of(enum tg_health health, const char *fix, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

typedef struct tg_checkup tg_check(const struct tg_settings *settings);

tg_check tg_check_install, tg_check_mpi, tg_check_clock, tg_check_spool, tg_check_output;
tg_check tg_check_nvtx, tg_check_driver, tg_check_cupti, tg_check_nccl;

#endif
