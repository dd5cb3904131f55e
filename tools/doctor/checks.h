/* The checks of `tracegather doctor`. doctor.c has a row for each, and runs it in a child process, so a check
 * may load any library and need not release anything. */
#ifndef TG_DOCTOR_CHECKS_H
#define TG_DOCTOR_CHECKS_H

#include "checkup.h"
#include "core/settings.h"

typedef struct tg_checkup tg_check(const struct tg_settings *settings);

/* These are in node.c. */
tg_check tg_check_install, tg_check_mpi, tg_check_clock, tg_check_spool, tg_check_output;

/* These are in gpu.c. */
tg_check tg_check_nvtx, tg_check_driver, tg_check_cupti, tg_check_nccl;

/* These are in sampling.c. */
tg_check tg_check_perf, tg_check_ptrace, tg_check_schedstat, tg_check_nvml, tg_check_infiniband;

#endif
