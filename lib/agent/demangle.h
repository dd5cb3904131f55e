/* C++ names as people write them. */
#ifndef TG_AGENT_DEMANGLE_H
#define TG_AGENT_DEMANGLE_H

/* The name itself if it is not mangled, or cannot be read. The result lasts until the next call. */
const char *tg_demangle(const char *name);

#endif
