/* Tells the program's own code from that of others, by names alone. Whatever no table lists is the program's
 * own, even in /usr/lib, where distributions put the libraries of LAMMPS and GROMACS. */
#ifndef TG_AGENT_STACKS_NATIVE_OWNERS_H
#define TG_AGENT_STACKS_NATIVE_OWNERS_H

#include "core/samples.h"

enum tg_owner tg_owner_of_path(const char *module);

/* A module of the program's own also holds code that was inlined, instantiated or linked statically. */
enum tg_owner tg_owner_of_function(const char *function, const char *source_file);

#endif
