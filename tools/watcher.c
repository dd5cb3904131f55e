#include "watcher.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/log.h"
#include "work/progress.h"
#include "work/unfinished.h"

#define FIRST_DRAWING (500 * TG_MILLISECOND)
#define BETWEEN_DRAWINGS (200 * TG_MILLISECOND)

static sem_t signalled;
static _Atomic int ending;

/* A handler passes the signal on. It is not blocked and awaited, since the programs that a command starts
 * would inherit the blocking. */
static void pass_to_watcher(int number)
{
    ending = number;
    sem_post(&signalled);
}

static void await_signal(int64_t timeout)
{
    struct timespec deadline = tg_timespec(tg_now() + tg_clock_to_wall() + timeout);
    sem_timedwait(&signalled, &deadline);
}

static void *watch(void *unused)
{
    (void)unused;
    int64_t began = tg_now();
    for (await_signal(FIRST_DRAWING); !ending; await_signal(BETWEEN_DRAWINGS))
        tg_progress_draw((tg_now() - began) / TG_SECOND);
    tg_unfinished_remove();
    /* From here on a second signal ends the process, in case standard error is stuck. */
    int number = ending;
    signal(number, SIG_DFL);
    if (isatty(STDERR_FILENO))
        tg_progress_end();
    /* The process ends by the signal itself, so that a shell's loop stops too. */
    raise(number);
    return NULL;
}

void tg_watch_long_command(const char *stage)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    tg_progress_stage(stage, 0);
    tg_log_set_sink(tg_progress_interrupt);
    atexit(tg_progress_end);
    pthread_t thread;
    if (sem_init(&signalled, 0, 0) != 0 || pthread_create(&thread, NULL, watch, NULL) != 0)
        return;
    pthread_detach(thread);
    struct sigaction ours = {.sa_handler = pass_to_watcher, .sa_flags = SA_RESTART}, inherited;
    for (size_t i = 0; i < TG_COUNT(endings); i++)
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(endings[i], &ours, NULL);
}
