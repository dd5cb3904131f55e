/* Messages for the user, on standard error. The code that knows a cause logs it, once. */
#ifndef TG_CORE_LOG_H
#define TG_CORE_LOG_H

#include <stdbool.h>
#include <stddef.h>

/* Also the command's exit statuses. */
enum tg_status {
    TG_OK = 0,
    TG_FAILED = 1,
    TG_BAD_USAGE = 2,
};

/* Names this rank in later messages. */
void tg_log_set_rank(int rank);

/* For a step that is allowed to fail: drops messages. Returns the setting before. */
bool tg_log_mute(bool muted);

/* Sends whole lines there, in place of standard error. */
void tg_log_set_sink(void (*sink)(const char *line, size_t length));

void tg_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Logs, and is false: `return tg_fail(...)`. */
#define tg_fail(...) (tg_log(__VA_ARGS__), false)

#endif
