/* Messages for the user, on standard error. The code that knows the cause of a failure logs it, once, and its
 * callers only pass the failure on. The settings are global to the process. Logging keeps errno. */
#ifndef TG_CORE_LOG_H
#define TG_CORE_LOG_H

#include <stdbool.h>
#include <stddef.h>

/* These are also the command's exit statuses. */
enum tg_status {
    TG_OK = 0,
    TG_FAILED = 1,
    TG_BAD_USAGE = 2,
};

/* Names this rank in later messages. */
void tg_log_set_rank(int rank);

/* Drops all messages while `muted` is set, for work that is allowed to fail. Returns the previous setting. */
bool tg_log_mute(bool muted);

/* Sends each whole line to `sink` in place of standard error. */
void tg_log_set_sink(void (*sink)(const char *line, size_t length));

void tg_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Logs a message and evaluates to false, so that callers can `return tg_fail(...)`. */
#define tg_fail(...) (tg_log(__VA_ARGS__), false)

#endif
