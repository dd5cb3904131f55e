/* An MPI with profiling names and an ABI of its own, and a solver that uses it. */
int PMPI_Init(int *argc, char ***argv);
int MPI_Init(int *argc, char ***argv);
int MPI_Get_accumulate(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,
                       long l);
int solve(void);

int PMPI_Init(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    return 13;
}

int MPI_Init(int *argc, char ***argv)
{
    return PMPI_Init(argc, argv);
}

/* Half of these arguments travel on the stack. */
int MPI_Get_accumulate(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,
                       long l)
{
    return (int)(a + b + c + d + e + f + g + h + i + j + k + l);
}

int solve(void)
{
    return MPI_Init(0, 0) + MPI_Get_accumulate(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
}
