/* The settings of a traced job. One table in settings.c gives the options of `run`, the TRACEGATHER_
 * variables, the help and docs/options.md. Where several origins give a setting, the one further right wins:
 *
 *   default < variable < argument of a Python profile < option of `run`
 *
 * The caller owns the struct. This module keeps no state. */
#ifndef TG_CORE_SETTINGS_H
#define TG_CORE_SETTINGS_H

#include <limits.h>
#include <stdio.h>

#include "core/schedule.h"
#include "core/source_table.h"
#include "core/text.h"

enum tg_capture {
    TG_CAPTURE_SCHEDULE,
    TG_CAPTURE_API,
    TG_CAPTURE_TRIGGER,
    TG_CAPTURE_WHOLE_RUN, /* This is --capture schedule when no option gives a schedule. */
    TG_CAPTURE_MONITOR,
};

enum tg_mpi_mode {
    TG_MPI_AUTO,
    TG_MPI_PROGRAM,
    TG_MPI_AGENT,
};

/* This struct holds no pointer, so that processes can share it. core/option_types.h gives each field's type.
 * A new field goes at the end, because `merge` reads this struct from the spool folders of earlier builds. */
struct tg_settings {
    char output[PATH_MAX], output_dir[PATH_MAX], spool_dir[PATH_MAX];
    char step_range[1024], ranks[4096];
    struct tg_schedule schedule;
    struct tg_interval steps;
    int64_t every, first_step;
    int64_t capture, trigger_signal, sources, mpi;
    int64_t spool_limit, window_length, timeout, hang_timeout;
    int64_t max_drift_ppm, max_wander_ppm;
    int64_t discrete, detach_cupti, live, defer, off;
    char description[8192]; /* It has a "name=value" line for each setting in force. */
    char options[16384];    /* Each option is here as "--name=value" and a zero byte. */
    char error[512];        /* It says why the settings could not be read. */
    int64_t sample_rate;
    char on_alert[2048], metrics[PATH_MAX];
};

/* Reads the options and the variables. The options end at "--" or at the first word that is not an option,
 * and `used` gets the number of words read. A failure is a usage error, and is logged. */
bool tg_settings_read(struct tg_settings *settings, int argc, char *const *argv, int *used);

/* Reads the settings of a Python profile, whose `options` are a NULL-terminated list of "--name=value". `run`
 * is NULL unless `tracegather run` started the program. The options that choose windows all come from the
 * highest origin that gives any of them. A failure is not logged: its message is in `error`. */
bool tg_settings_read_profile(struct tg_settings *settings, char *const *options,
                              const struct tg_settings *run);

/* Warns of each TRACEGATHER_ variable that names no setting. */
void tg_settings_check_variables(void);

void tg_settings_print_help(FILE *out);
void tg_settings_print_markdown(FILE *out);

#endif
