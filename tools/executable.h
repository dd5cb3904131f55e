/* Reads from a program's ELF file what `run` has to know before it starts the program. */
#ifndef TG_TOOLS_EXECUTABLE_H
#define TG_TOOLS_EXECUTABLE_H

#include "core/files.h"

/* Both are false for a script. */
struct tg_executable {
    bool links_mpi, is_static;
};

/* Searches PATH as execvp does. Returns 0, or the errno value with which execvp would fail. */
int tg_executable_inspect(const char *name, struct tg_executable *executable);

#endif
