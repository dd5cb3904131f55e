#include "agent/rendezvous.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"

#define PRESENT "+"
#define GIVEN_UP "x"

/* A rank that has ended waits this long, since in a short job others may not even have started. */
#define TIMEOUT_AT_THE_END (3 * TG_SECOND)

static enum tg_rendezvous_state read_rendezvous(int file, int ranks)
{
    char answer;
    for (int i = 0; i < ranks; i++) {
        if (!tg_read_at(file, &answer, 1, (uint64_t)i))
            return TG_RENDEZVOUS_PENDING;
        if (answer != *PRESENT)
            return TG_RENDEZVOUS_SOME_ABSENT;
    }
    return TG_RENDEZVOUS_ALL_PRESENT;
}

static bool answer(struct tg_rendezvous *rendezvous, const struct tg_control *control)
{
    rendezvous->path =
        tg_path_format("/dev/shm/tracegather-rendezvous-%u-%016" PRIx64, getuid(), control->launch.job);
    rendezvous->file =
        open(rendezvous->path.text, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    /* Anybody can plant a file in /dev/shm, so it must prove to be ours. */
    struct stat status;
    return rendezvous->file >= 0 && fstat(rendezvous->file, &status) == 0 && status.st_uid == geteuid() &&
           S_ISREG(status.st_mode) && status.st_nlink <= 1 && write(rendezvous->file, PRESENT, 1) == 1;
}

static bool should_give_up(struct tg_rendezvous *rendezvous, const struct tg_control *control)
{
    if (control->program.rendezvous_deadline)
        rendezvous->deadline = control->program.rendezvous_deadline;
    else if (!rendezvous->deadline && !tg_job_is_running(&control->states))
        rendezvous->deadline = tg_now() + TIMEOUT_AT_THE_END;
    return control->states.job == TG_JOB_FAILED || (rendezvous->deadline && tg_now() >= rendezvous->deadline);
}

void tg_rendezvous_follow(struct tg_rendezvous *rendezvous, struct tg_control *control)
{
    if (control->states.rendezvous != TG_RENDEZVOUS_PENDING)
        return;
    /* If the file cannot be made, all ranks are assumed to be present. */
    if (!rendezvous->path.text[0] && !answer(rendezvous, control)) {
        tg_states_settle_rendezvous(&control->states, TG_RENDEZVOUS_ALL_PRESENT);
        return;
    }
    bool unheard = should_give_up(rendezvous, control) && write(rendezvous->file, GIVEN_UP, 1) != 1;
    enum tg_rendezvous_state outcome =
        unheard ? TG_RENDEZVOUS_SOME_ABSENT : read_rendezvous(rendezvous->file, control->launch.local_size);
    if (outcome == TG_RENDEZVOUS_PENDING)
        return;
    /* Every rank that has answered has the file open. A rank that comes later makes a new one, and finds too
     * few answers. */
    unlink(rendezvous->path.text);
    close(rendezvous->file);
    if (outcome == TG_RENDEZVOUS_SOME_ABSENT && control->states.job != TG_JOB_FAILED)
        tg_log(
            "other ranks did not start a profile, so there is no gather; start it on every rank, and choose "
            "with ranks=");
    tg_states_settle_rendezvous(&control->states, outcome);
}
