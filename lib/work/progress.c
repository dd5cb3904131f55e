#include "work/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/array.h"

#define ERASE "\r\033[K"

static struct {
    pthread_mutex_t lock;
    const char *what;
    int64_t total;
    _Atomic int64_t done;
    double fraction;
    int passes;
    bool is_shown, has_ended;
} progress = {PTHREAD_MUTEX_INITIALIZER};

static _Thread_local bool is_ignored;

static void put(const char *text, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(STDERR_FILENO, text + done, size - done);
        if (count < 0 && errno != EINTR)
            return;
        done += count > 0 ? (size_t)count : 0;
    }
}

void tg_progress_stage(const char *what, int64_t total)
{
    pthread_mutex_lock(&progress.lock);
    progress.what = what;
    progress.total = total;
    progress.done = progress.passes = 0;
    pthread_mutex_unlock(&progress.lock);
}

void tg_progress_add(int64_t amount)
{
    progress.done += amount;
}

void tg_progress_reach(double fraction)
{
    /* One report can be skipped. Waiting could block, since the lock is held while writing to a terminal that
     * may be stopped. */
    if (is_ignored || pthread_mutex_trylock(&progress.lock) != 0)
        return;
    bool begins_pass = progress.passes == 0 || fraction < progress.fraction - 0.5;
    if (begins_pass)
        progress.passes++;
    progress.fraction = begins_pass ? fraction : TG_MAX(fraction, progress.fraction);
    pthread_mutex_unlock(&progress.lock);
}

void tg_progress_ignore_this_thread(void)
{
    is_ignored = true;
}

/* Returns 0 if no line may be drawn. The line is shortened to this width, because one that wrapped could not
 * be erased. */
static size_t terminal_width(void)
{
    const char *kind = getenv("TERM");
    struct winsize size = {0};
    if (!kind || strcmp(kind, "dumb") == 0 || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground >= 0 && foreground != getpgrp() ? 0 : size.ws_col ? size.ws_col : 80;
}

static void draw(int64_t seconds, size_t width)
{
    char pass[24] = "", share[16] = "", line[160];
    double fraction = progress.total > 0 ? (double)progress.done / (double)progress.total : progress.fraction;
    if (progress.total == 0 && progress.passes > 1)
        snprintf(pass, sizeof pass, ", pass %d", progress.passes);
    if (progress.total > 0 || progress.passes > 0)
        snprintf(share, sizeof share, ": %d%%", (int)(100 * TG_MIN(fraction, 1)));
    snprintf(line, sizeof line, ERASE "tracegather: %s%s%s (%" PRId64 " s)", progress.what, pass, share,
             seconds);
    put(line, TG_MIN(strlen(line), strlen(ERASE) + width - 1));
    progress.is_shown = true;
}

void tg_progress_draw(int64_t seconds)
{
    size_t width = terminal_width();
    pthread_mutex_lock(&progress.lock);
    if (width > 0 && progress.what && !progress.has_ended)
        draw(seconds, width);
    pthread_mutex_unlock(&progress.lock);
}

static void erase(void)
{
    if (progress.is_shown)
        put(ERASE, strlen(ERASE));
    progress.is_shown = false;
}

void tg_progress_interrupt(const char *text, size_t size)
{
    pthread_mutex_lock(&progress.lock);
    erase();
    put(text, size);
    pthread_mutex_unlock(&progress.lock);
}

void tg_progress_end(void)
{
    pthread_mutex_lock(&progress.lock);
    erase();
    progress.has_ended = true;
    pthread_mutex_unlock(&progress.lock);
}
