/* Turns a linker's symbol into the name that the programmer wrote:
 *
 *     _ZN9LAMMPS_NS9PairLJCut7computeEii      LAMMPS_NS::PairLJCut::compute
 *     __grid_MOD_relax._omp_fn.0              grid::relax
 *     solve_.constprop.0                      solve                              */
#ifndef TG_AGENT_STACKS_NATIVE_SPELLING_H
#define TG_AGENT_STACKS_NATIVE_SPELLING_H

#include <stdbool.h>

/* The symbol of a Fortran program's main unit does not tell its name, and is spelled like this. */
#define TG_FORTRAN_MAIN "MAIN__"
/* Nor do the symbols that older versions of clang give to OpenMP regions. */
#define TG_OUTLINED_REGION "omp_outlined"

struct tg_spelling {
    char text[512];
};

/* A name that is too long is cut. A final underscore is kept if the code is known not to be Fortran. */
struct tg_spelling tg_spell_symbol(const char *symbol, bool may_be_fortran);

#endif
