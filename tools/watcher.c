#include "watcher.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/progress.h"
#include "core/unfinished.h"

#define FIRST_DRAWING (500 * TG_MILLISECOND)
#define BETWEEN_DRAWINGS (200 * TG_MILLISECOND)

static sigset_t endings;

static void *watch(void *unused)
{
    (void)unused;
    int64_t began = tg_now();
    struct timespec pause = tg_timespec(FIRST_DRAWING);
    int ending;
    for (; (ending = sigtimedwait(&endings, NULL, &pause)) < 0; pause = tg_timespec(BETWEEN_DRAWINGS))
        tg_progress_draw((tg_now() - began) / TG_SECOND);
    tg_unfinished_remove();
    /* A second signal now ends us, should standard error be stuck. */
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    if (isatty(STDERR_FILENO))
        tg_progress_end();
    /* By the signal itself, so that a shell's loop stops too. */
    signal(ending, SIG_DFL);
    raise(ending);
    return NULL;
}

void tg_watch_long_command(const char *stage)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    sigemptyset(&endings);
    for (size_t i = 0; i < TG_COUNT(signals); i++) {
        struct sigaction inherited;
        if (sigaction(signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaddset(&endings, signals[i]);
    }
    tg_progress_stage(stage, 0);
    tg_log_set_sink(tg_progress_interrupt);
    atexit(tg_progress_end);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch, NULL) == 0)
        pthread_detach(thread);
    else
        pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
}
