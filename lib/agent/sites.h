/* Turns the return addresses of one process's MPI calls into frames of the trace. */
#ifndef TG_AGENT_SITES_H
#define TG_AGENT_SITES_H

#include "agent/packer.h"

struct tg_sites;

/* Returns NULL for a successor, since the process's id may mean another process by then. */
struct tg_sites *tg_sites_open(struct tg_packer *packer, int64_t process);
void tg_sites_close(struct tg_sites *sites);

/* Call this before each run of records. The trace or the process's libraries may have changed in between. */
void tg_sites_forget(struct tg_sites *sites);

/* Returns 0 if the address is unknown, or `sites` is NULL. */
uint32_t tg_frame_of_site(struct tg_sites *sites, uint64_t return_address);

#endif
