/* Access to the MPI library that the process already has.
 *
 * Our library does not link MPI: a preloaded library that did would bring MPI into every process, and
 * perhaps the wrong MPI. So the tracer makes its own MPI calls through the pointers in tg_mpi. It also
 * takes MPI_COMM_WORLD and the other predefined handles from there, because in Open MPI they are addresses
 * of symbols. */
#ifndef TG_MPI_SYMBOLS_H
#define TG_MPI_SYMBOLS_H

#include <mpi.h>
#include <stdbool.h>

#define TG_MPI_FUNCTIONS(X) \
    X(Allgather) \
    X(Cartdim_get) \
    X(Comm_create_keyval) \
    X(Comm_dup) \
    X(Comm_free) \
    X(Comm_group) \
    X(Comm_rank) \
    X(Comm_remote_group) \
    X(Comm_set_attr) \
    X(Comm_set_errhandler) \
    X(Comm_size) \
    X(Comm_split) \
    X(Comm_test_inter) \
    X(Dist_graph_neighbors_count) \
    X(Finalized) \
    X(Graph_neighbors_count) \
    X(Group_free) \
    X(Group_size) \
    X(Group_translate_ranks) \
    X(Iallreduce) \
    X(Ibarrier) \
    X(Ibcast) \
    X(Igather) \
    X(Igatherv) \
    X(Irecv) \
    X(Query_thread) \
    X(Request_get_status) \
    X(Send) \
    X(Test) \
    X(Test_cancelled) \
    X(Topo_test) \
    X(Type_size_x)

/* X(type, field, Open MPI's symbol) */
#define TG_MPI_HANDLES(X) \
    X(MPI_Comm, comm_world, "ompi_mpi_comm_world") \
    X(MPI_Comm, comm_self, "ompi_mpi_comm_self") \
    X(MPI_Comm, comm_null, "ompi_mpi_comm_null") \
    X(MPI_Datatype, byte, "ompi_mpi_byte") \
    X(MPI_Datatype, integer, "ompi_mpi_int") \
    X(MPI_Op, maximum, "ompi_mpi_op_max") \
    X(MPI_Request, request_null, "ompi_request_null") \
    X(MPI_Errhandler, errors_return, "ompi_mpi_errors_return")

#define TG_MPI_FUNCTION_FIELD(name) __typeof__(PMPI_##name) *(name);
#define TG_MPI_HANDLE_FIELD(type, field, symbol) type field;

extern struct tg_mpi_symbols {
    TG_MPI_FUNCTIONS(TG_MPI_FUNCTION_FIELD)
    TG_MPI_HANDLES(TG_MPI_HANDLE_FIELD)
} tg_mpi;

/* Returns a symbol of the MPI library, or NULL. */
void *tg_mpi_find(const char *name);

/* Fills tg_mpi. Returns false if the process's MPI is not Open MPI. */
bool tg_mpi_resolve(void);

/* Returns the function that our wrapper of this name hides, which is another tool's wrapper or MPI's own.
 * If there is none, it ends the process, as the dynamic linker would have. */
void *tg_mpi_next(const char *name);

/* Waits for a request, and sleeps between tests: MPI_Wait would spin on a core that another rank may need.
 * Returns false on an error. */
bool tg_mpi_await(MPI_Request *request);

#endif
