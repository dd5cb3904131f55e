#include "runtime/control/messages.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"
#include "core/stack.h"

/* A reader of standard error gets this long to make room, and no time at all once it has failed to. */
#define PATIENCE_MILLISECONDS 1000

static struct tg_control *const *current;
static struct tg_file_id first_stream;
static _Atomic bool is_stalled;

struct tg_file_id tg_messages_first_stream(void)
{
    return first_stream;
}

static struct tg_control *control_with_agent(void)
{
    return current && *current && tg_has_folder(*current) ? *current : NULL;
}

/* No program keeps its data in a terminal. */
bool tg_messages_may_print(void)
{
    const struct tg_control *control = control_with_agent();
    struct tg_file_id stream = control ? control->setup.standard_error : first_stream;
    return tg_is_that_file(STDERR_FILENO, stream) || isatty(STDERR_FILENO);
}

static bool has_room(void)
{
    struct pollfd stream = {STDERR_FILENO, POLLOUT};
    int64_t deadline = tg_now() + (is_stalled ? 0 : PATIENCE_MILLISECONDS * TG_MILLISECOND);
    int ready;
    do
        ready = poll(&stream, 1, (int)(TG_MAX(deadline - tg_now(), 0) / TG_MILLISECOND));
    while (ready < 0 && errno == EINTR);
    is_stalled = ready == 0;
    return ready != 0;
}

/* A failed write raises its signal in this thread, where it is taken back before the program can see it. */
static bool write_without_signal(const char *line, size_t length)
{
    sigset_t mask, pending, raised;
    tg_block_signals(&mask);
    sigpending(&pending);
    bool written = write(STDERR_FILENO, line, length) >= 0;
    int number = errno == EPIPE ? SIGPIPE : errno == EFBIG ? SIGXFSZ : 0;
    if (!written && number && !sigismember(&pending, number)) {
        sigemptyset(&raised);
        sigaddset(&raised, number);
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return written;
}

static bool print(const char *line, size_t length)
{
    return tg_messages_may_print() && has_room() && write_without_signal(line, length);
}

static void pass_to_agent(struct tg_control *control, const char *line, size_t length)
{
    for (size_t i = 0; i < TG_COUNT(control->shared.messages); i++) {
        struct tg_passed_message *message = &control->shared.messages[i];
        if (atomic_exchange(&message->is_taken, true))
            continue;
        length = TG_MIN(length, sizeof message->line);
        memcpy(message->line, line, length);
        message->line[length - 1] = '\n';
        message->length = (uint32_t)length;
        tg_control_wake_agent(control);
        return;
    }
}

static void print_or_pass(const char *line, size_t length)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct tg_control *control = control_with_agent();
    if (!print(line, length) && control)
        pass_to_agent(control, line, length);
    pthread_setcancelstate(cancel_state, NULL);
}

void tg_messages_guard(struct tg_control *const *control)
{
    current = control;
    first_stream = tg_file_id_of(STDERR_FILENO);
    tg_log_set_sink(print_or_pass);
}

void tg_messages_print_passed(struct tg_control *control)
{
    for (size_t i = 0; i < TG_COUNT(control->shared.messages); i++) {
        struct tg_passed_message *message = &control->shared.messages[i];
        uint32_t length = message->length;
        if (length == 0)
            continue;
        print(message->line, TG_MIN(length, sizeof message->line));
        message->length = 0;
        message->is_taken = false;
    }
}
