#include "supervise.h"

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "runtime/control/helpers.h"

/* Launchers and terminals signal a whole process group, or every process of a job. The child must not get
 * such a signal twice, but we must pass on one that was sent to us alone. Nothing in a signal says how it was
 * sent. So there are two witnesses: children that only tell whether they got it too. One is in our group, and
 * one is not. */
struct witness {
    pid_t process;
    int socket;
};

/* Slurm signals a job's processes one after another. */
#define WITNESS_TIMEOUT (20 * TG_MILLISECOND)
#define ANSWER_TIMEOUT_MS 2000

static bool die_with_parent(pid_t parent)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

static _Noreturn void bear_witness(int socket)
{
    /* With our name, `pkill tracegather` would reach the witnesses, and look like a launcher's signal to
     * all. */
    prctl(PR_SET_NAME, TG_WITNESS_NAME);
    for (int number; read(socket, &number, sizeof number) == sizeof number;) {
        sigset_t asked;
        sigemptyset(&asked);
        sigaddset(&asked, number);
        struct timespec timeout = tg_timespec(WITNESS_TIMEOUT);
        bool seen = sigtimedwait(&asked, NULL, &timeout) == number;
        send(socket, &seen, sizeof seen, MSG_NOSIGNAL);
    }
    _exit(0);
}

static struct witness start_witness(void)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return (struct witness){-1, -1};
    struct witness witness = {fork(), sockets[0]};
    if (witness.process == 0) {
        close(sockets[0]);
        bear_witness(sockets[1]);
    }
    close(sockets[1]);
    return witness;
}

static bool has_seen(struct witness witness, int number)
{
    bool seen = false;
    struct pollfd answer = {witness.socket, POLLIN};
    if (send(witness.socket, &number, sizeof number, MSG_NOSIGNAL) != sizeof number)
        return false;
    /* A witness that has been stopped is not asked again, since its late answer would be to this question. */
    if (poll(&answer, 1, ANSWER_TIMEOUT_MS) == 0)
        shutdown(witness.socket, SHUT_RDWR);
    return read(witness.socket, &seen, sizeof seen) == sizeof seen && seen;
}

static void dismiss(struct witness witness)
{
    if (witness.process > 0) {
        kill(witness.process, SIGKILL);
        waitpid(witness.process, NULL, 0);
    }
}

static int await_child(pid_t child, const sigset_t *relayed)
{
    struct witness inside = start_witness(), outside = start_witness();
    if (outside.process > 0)
        setpgid(outside.process, 0);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(relayed, &info);
        if (number < 0 || number == SIGCHLD)
            continue;
        bool reached_group = has_seen(inside, number), reached_all = has_seen(outside, number);
        if (!reached_group)
            /* What the program sends to its parent is meant for whoever started us. */
            kill(info.si_pid == child ? getppid() : child, number);
        else if (!reached_all && getpgid(child) == child && getpgrp() == getpid())
            /* A child such as `timeout` has made a group of its own. Untraced, it would have led ours, and
             * got this signal. */
            kill(-child, number);
    }
    dismiss(inside);
    dismiss(outside);
    return status;
}

int tg_supervise(void (*start)(void *context), void *context)
{
    /* Job control stops and continues this process along with the child. */
    sigset_t relayed, original_mask;
    sigfillset(&relayed);
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    for (size_t i = 0; i < sizeof left_alone / sizeof *left_alone; i++)
        sigdelset(&relayed, left_alone[i]);
    sigprocmask(SIG_BLOCK, &relayed, &original_mask);
    void (*on_child_end)(int) = signal(SIGCHLD, SIG_DFL);

    pid_t parent = getpid(), child = fork();
    if (child == 0 && !die_with_parent(parent))
        _exit(EXIT_FAILURE);
    /* If there can be no child, this process becomes the program. */
    if (child <= 0) {
        signal(SIGCHLD, on_child_end);
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
        start(context);
    }
    int status = await_child(child, &relayed);

    /* SIGINT or SIGTERM may interrupt the wait for the trace that follows. One that is pending was meant for
     * the child, so it is discarded. */
    sigset_t interrupting;
    sigemptyset(&interrupting);
    sigaddset(&interrupting, SIGINT);
    sigaddset(&interrupting, SIGTERM);
    while (sigtimedwait(&interrupting, NULL, &(struct timespec){0}) > 0)
        continue;
    if (status == 0)
        sigprocmask(SIG_UNBLOCK, &interrupting, NULL);
    return status;
}

void tg_end_like(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        _exit(WEXITSTATUS(wait_status));
    /* The child's core dump must not be overwritten by ours. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    int number = WTERMSIG(wait_status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    _exit(128 + number);
}
