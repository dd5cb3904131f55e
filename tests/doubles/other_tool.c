/* Another PMPI tool, which starts MPI through the Fortran binding when a Fortran program asks it to. */
#include <stddef.h>

int MPI_Init(int *argc, char ***argv);
void mpi_init_(int *error);
void pmpi_init_(int *error) __attribute__((weak));

int MPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    int error;
    pmpi_init_(&error);
    return error;
}

void mpi_init_(int *error)
{
    *error = MPI_Init(NULL, NULL);
}
