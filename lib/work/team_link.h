/* What the processes of a team talk through. It is a module of its own, so that the command loads MPI only
 * when mpirun has started it. A failure of MPI ends all of them. */
#ifndef TG_WORK_TEAM_LINK_H
#define TG_WORK_TEAM_LINK_H

#include <stddef.h>

#define TG_TEAM_LINK_FILE TG_HELPER_PREFIX "team.so"
#define TG_TEAM_LINK_SYMBOL "tg_team_link"

struct tg_team_link {
    void (*join)(int *member, int *size);
    /* Both sides name the same size. */
    void (*send)(int to, const void *data, size_t size);
    void (*receive)(int from, void *data, size_t size);
    void (*leave)(void);
};

#endif
