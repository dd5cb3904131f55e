/* The tracer's own MPI calls go through the pointers in tg_mpi, since our library does not link MPI. It also
 * takes MPI_COMM_WORLD and the other predefined handles from there, because in Open MPI they are addresses
 * of symbols. */
#ifndef TG_MPI_SYMBOLS_H
#define TG_MPI_SYMBOLS_H

#include "abi/abi.h"
#include "front/backend.h"
#include "front/lookup.h"

typedef int tg_copy_attribute(MPI_Comm, int, void *, void *, void *, int *);
typedef int tg_delete_attribute(MPI_Comm, int, void *, void *);

/* clang-format off */
/* X(name, parameters) */
#define TG_MPI_FUNCTIONS(X) \
    X(Allgather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, MPI_Comm)) \
    X(Cartdim_get, (MPI_Comm, int *)) \
    X(Comm_create_keyval, (tg_copy_attribute *, tg_delete_attribute *, int *, void *)) \
    X(Comm_dup, (MPI_Comm, MPI_Comm *)) \
    X(Comm_free, (MPI_Comm *)) \
    X(Comm_group, (MPI_Comm, MPI_Group *)) \
    X(Comm_rank, (MPI_Comm, int *)) \
    X(Comm_remote_group, (MPI_Comm, MPI_Group *)) \
    X(Comm_set_attr, (MPI_Comm, int, void *)) \
    X(Comm_set_errhandler, (MPI_Comm, MPI_Errhandler)) \
    X(Comm_size, (MPI_Comm, int *)) \
    X(Comm_split, (MPI_Comm, int, int, MPI_Comm *)) \
    X(Comm_test_inter, (MPI_Comm, int *)) \
    X(Dist_graph_neighbors_count, (MPI_Comm, int *, int *, int *)) \
    X(Error_class, (int, int *)) \
    X(Finalized, (int *)) \
    X(Get_elements_x, (const MPI_Status *, MPI_Datatype, MPI_Count *)) \
    X(Graph_neighbors_count, (MPI_Comm, int, int *)) \
    X(Group_free, (MPI_Group *)) \
    X(Group_size, (MPI_Group, int *)) \
    X(Group_translate_ranks, (MPI_Group, int, const int *, MPI_Group, int *)) \
    X(Iallreduce, (const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm, MPI_Request *)) \
    X(Ibarrier, (MPI_Comm, MPI_Request *)) \
    X(Ibcast, (void *, int, MPI_Datatype, int, MPI_Comm, MPI_Request *)) \
    X(Igather, (const void *, int, MPI_Datatype, void *, int, MPI_Datatype, int, MPI_Comm, MPI_Request *)) \
    X(Igatherv, (const void *, int, MPI_Datatype, void *, const int *, const int *, MPI_Datatype, int, MPI_Comm, \
                 MPI_Request *)) \
    X(Irecv, (void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *)) \
    X(Query_thread, (int *)) \
    X(Request_get_status, (MPI_Request, int *, MPI_Status *)) \
    X(Send, (const void *, int, MPI_Datatype, int, int, MPI_Comm)) \
    X(Test, (MPI_Request *, int *, MPI_Status *)) \
    X(Test_cancelled, (const MPI_Status *, int *)) \
    X(Topo_test, (MPI_Comm, int *)) \
    X(Type_size_x, (MPI_Datatype, MPI_Count *))

/* An MPI may lack these, and then also lacks the calls whose wrappers use them. */
#define TG_MPI_OPTIONAL_FUNCTIONS(X) \
    X(File_get_byte_offset, (MPI_File, MPI_Offset, MPI_Offset *)) \
    X(File_get_position, (MPI_File, MPI_Offset *)) \
    X(Group_from_session_pset, (MPI_Session, const char *, MPI_Group *))

/* X(type, field, Open MPI's symbol, constant) */
#define TG_MPI_HANDLES(X) \
    X(MPI_Comm, comm_world, "ompi_mpi_comm_world", MPI_COMM_WORLD) \
    X(MPI_Comm, comm_self, "ompi_mpi_comm_self", MPI_COMM_SELF) \
    X(MPI_Comm, comm_null, "ompi_mpi_comm_null", MPI_COMM_NULL) \
    X(MPI_Datatype, byte, "ompi_mpi_byte", MPI_BYTE) \
    X(MPI_Datatype, integer, "ompi_mpi_int", MPI_INT) \
    X(MPI_Op, maximum, "ompi_mpi_op_max", MPI_MAX) \
    X(MPI_Op, no_op, "ompi_mpi_op_no_op", MPI_NO_OP) \
    X(MPI_Request, request_null, "ompi_request_null", MPI_REQUEST_NULL) \
    X(MPI_Errhandler, errors_return, "ompi_mpi_errors_return", MPI_ERRORS_RETURN)
/* clang-format on */

#define TG_LIST(...) __VA_ARGS__
#define TG_MPI_FUNCTION_FIELD(name, parameters) int (*(name))(TG_LIST parameters);
#define TG_MPI_HANDLE_FIELD(type, field, ...) type field;

extern struct tg_mpi_symbols {
    TG_MPI_FUNCTIONS(TG_MPI_FUNCTION_FIELD)
    TG_MPI_OPTIONAL_FUNCTIONS(TG_MPI_FUNCTION_FIELD)
    TG_MPI_HANDLES(TG_MPI_HANDLE_FIELD)
} tg_mpi;

/* With TG_CHECK_PROTOTYPES, a function that the real mpi.h declares otherwise does not compile. */
#ifdef TG_CHECK_PROTOTYPES
#define TG_CHECK_PROTOTYPE(function, parameters) int function parameters;
#else
#define TG_CHECK_PROTOTYPE(function, parameters)
#endif

/* Fills tg_mpi. Returns false if the process's MPI lacks something. */
bool tg_mpi_resolve(void);

/* Waits for a request, and sleeps between tests: MPI_Wait would spin on a core that another rank may need.
 * Returns false on an error. */
bool tg_mpi_await(MPI_Request *request);

#endif
