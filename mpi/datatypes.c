#include "datatypes.h"

#include <stdio.h>

#include "core/array.h"

#if defined(TG_FOR_MPICH) || defined(TG_FOR_STANDARD_ABI)
/* The handles themselves tell the sizes. */
void tg_datatypes_learn(void)
{
}
#else
struct tg_datatype tg_datatypes[TG_DATATYPE_SLOTS];

void tg_datatypes_learn(void)
{
    /* The commonest types come last, so that they win when two hash to the same slot. */
    static const char *const names[] = {"short",
                                        "unsigned_short",
                                        "signed_char",
                                        "c_bool",
                                        "c_float_complex",
                                        "c_double_complex",
                                        "int8_t",
                                        "uint8_t",
                                        "int32_t",
                                        "uint32_t",
                                        "int64_t",
                                        "uint64_t",
                                        "logical",
                                        "character",
                                        "cplex",
                                        "dblcplex",
                                        "integer8",
                                        "real8",
                                        "real",
                                        "integer",
                                        "dblprec",
                                        "packed",
                                        "unsigned_char",
                                        "unsigned_long_long",
                                        "unsigned",
                                        "unsigned_long",
                                        "long",
                                        "float",
                                        "long_long_int",
                                        "char",
                                        "byte",
                                        "int",
                                        "double"};
    for (size_t i = 0; i < TG_COUNT(names); i++) {
        char symbol[48];
        snprintf(symbol, sizeof symbol, "ompi_mpi_%s", names[i]);
        MPI_Datatype type = tg_mpi_find(symbol);
        MPI_Count size = 0;
        if (type && tg_mpi.Type_size_x(type, &size) == MPI_SUCCESS)
            *tg_datatype_slot(type) = (struct tg_datatype){type, size};
    }
}
#endif
