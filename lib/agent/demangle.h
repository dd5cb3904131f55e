/* Turns the mangled names of GPU kernels into C++ names as people write them. */
#ifndef TG_AGENT_DEMANGLE_H
#define TG_AGENT_DEMANGLE_H

/* Returns the name itself if it is not mangled, or cannot be read. The result lasts until the next call. */
const char *tg_demangle(const char *name);

#endif
