/* Each rank appends a byte to one file when it comes, and another if it gives up. Their order there gives all
 * ranks the same answer. */
#include "agent/rendezvous.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/log.h"

#define PRESENT "+"
#define GIVEN_UP "x"

/* For the ranks of a short job that start later than this one ends. */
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

static bool answer(struct tg_rendezvous *call, const struct tg_control *control)
{
    call->path = tg_path_format("/dev/shm/tracegather-roll-%u-%016" PRIx64, getuid(), control->launch.job);
    call->file = open(call->path.text, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    /* Anybody can plant a file there. */
    struct stat status;
    return call->file >= 0 && fstat(call->file, &status) == 0 && status.st_uid == geteuid() &&
           S_ISREG(status.st_mode) && status.st_nlink <= 1 && write(call->file, PRESENT, 1) == 1;
}

void tg_rendezvous_follow(struct tg_rendezvous *call, struct tg_control *control)
{
    struct tg_gather_link *link = &control->link;
    if (link->rendezvous != TG_RENDEZVOUS_PENDING)
        return;
    /* A node with no place for the roll has to trust its ranks. */
    if (!call->path.text[0] && !answer(call, control)) {
        link->rendezvous = TG_RENDEZVOUS_ALL_PRESENT;
        return;
    }
    if (control->job != TG_JOB_RUNNING && !link->rendezvous_deadline)
        link->rendezvous_deadline = tg_now() + TIMEOUT_AT_THE_END;
    bool gives_up =
        control->job == TG_JOB_FAILED || (link->rendezvous_deadline && tg_now() >= link->rendezvous_deadline);
    bool unheard = gives_up && write(call->file, GIVEN_UP, 1) != 1;
    enum tg_rendezvous_state rendezvous =
        unheard ? TG_RENDEZVOUS_SOME_ABSENT : read_rendezvous(call->file, control->launch.local_size);
    if (rendezvous == TG_RENDEZVOUS_PENDING)
        return;
    /* Whoever has answered has it open. A rank that comes later finds too few answers in a new one. */
    unlink(call->path.text);
    close(call->file);
    if (rendezvous == TG_RENDEZVOUS_SOME_ABSENT && control->job != TG_JOB_FAILED)
        tg_log(
            "other ranks did not start a profile, so there is no gather; start it on every rank, and choose "
            "with ranks=");
    link->rendezvous = rendezvous;
}
