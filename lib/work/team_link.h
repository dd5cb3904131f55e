/* The interface through which a team's processes talk. mpi/team_link.c implements it as a shared object of
 * its own, so that the command loads MPI only when a launcher has started it. A failure of MPI ends all the
 * processes. */
#ifndef TG_WORK_TEAM_LINK_H
#define TG_WORK_TEAM_LINK_H

#include <stddef.h>

#define TG_TEAM_LINK_FILE TG_HELPER_PREFIX "team.so"
#define TG_TEAM_LINK_SYMBOL "tg_team_link"

struct tg_team_link {
    void (*start)(int *member, int *size);
    /* The sender and the receiver must give the same size. */
    void (*send)(int to, const void *data, size_t size);
    void (*receive)(int from, void *data, size_t size);
    void (*finish)(void);
};

#endif
