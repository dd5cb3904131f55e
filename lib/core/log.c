#include "core/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/stack.h"

static int log_rank = -1;
static _Atomic bool is_muted;
static void (*log_sink)(const char *line, size_t length);

void tg_log_set_sink(void (*sink)(const char *line, size_t length))
{
    log_sink = sink;
}

void tg_log_set_rank(int rank)
{
    log_rank = rank;
}

bool tg_log_mute(bool muted)
{
    bool before = is_muted;
    is_muted = muted;
    return before;
}

struct message {
    const char *format;
    va_list arguments;
};

static void put_out(void *context)
{
    struct message *message = context;
    char line[4096] = "tracegather: ";
    size_t length = strlen(line);
    if (log_rank >= 0)
        length += (size_t)snprintf(line + length, sizeof line - length, "rank %d: ", log_rank);
    vsnprintf(line + length, sizeof line - length, message->format, message->arguments);

    /* The line goes out in one write, which keeps lines from many ranks whole and leaves the program's stdio
     * alone. */
    length = strlen(line);
    line[length++] = '\n';
    if (log_sink)
        log_sink(line, length);
    while (!log_sink && write(STDERR_FILENO, line, length) < 0 && errno == EINTR)
        continue;
}

void tg_log(const char *format, ...)
{
    if (is_muted)
        return;
    struct message message = {.format = format};
    va_start(message.arguments, format);
    tg_call_on_spare_stack(put_out, &message);
    va_end(message.arguments);
}
