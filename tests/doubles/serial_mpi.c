/* A solver with its own serial stand-in for MPI, which has no PMPI names and integers for handles. */
int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(int comm);
int solve(void);

int MPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return 0;
}

int MPI_Barrier(int comm)
{
    return comm + 1;
}

int solve(void)
{
    return MPI_Init(0, 0) + MPI_Barrier(41);
}
