/* What the processes of a crew talk through. It is a module of its own, so that the command loads MPI only
 * when mpirun has started it. A failure of MPI ends all of them. */
#ifndef TG_CORE_CREW_LINK_H
#define TG_CORE_CREW_LINK_H

#include <stddef.h>

#define TG_CREW_LINK_FILE TG_HELPER_PREFIX "crew.so"
#define TG_CREW_LINK_SYMBOL "tg_crew_link"

struct tg_crew_link {
    void (*join)(int *member, int *size);
    /* Both sides name the same size. */
    void (*send)(int to, const void *data, size_t size);
    void (*receive)(int from, void *data, size_t size);
    void (*leave)(void);
};

#endif
