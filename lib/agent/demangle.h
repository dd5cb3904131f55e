/* Turns the mangled names of GPU kernels and functions into C++ names as people write them. */
#ifndef TG_AGENT_DEMANGLE_H
#define TG_AGENT_DEMANGLE_H

/* Returns the name itself if it is not mangled, or cannot be read. The result lasts until the next call. */
const char *tg_demangle(const char *name);

/* Any thread may call this, with a name that starts with "_Z". Returns an allocated string, or NULL. */
char *tg_demangle_anew(const char *name);

#endif
