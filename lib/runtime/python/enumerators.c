/* Tells the Python package the library's enumerators, so that it repeats none of their numbers. */
#include "core/model.h"
#include "core/samples.h"
#include "runtime/control/spool_format.h"
#include "runtime/python/binding.h"

#define ROW(enumeration, enumerator) {#enumeration, #enumerator, enumerator},
#define EVENT_KIND(enumerator, ...) ROW(tg_event_kind, enumerator)
#define OPERATION_KIND(enumerator, ...) ROW(tg_operation_kind, enumerator)

/* Every kind is here. Of the other enums, only the enumerators that the package uses are needed. */
/* clang-format off */
static const struct tracegather_binding_enumerator enumerators[] = {
    TG_EVENT_KINDS(EVENT_KIND)
    TG_OPERATION_KINDS(OPERATION_KIND)
    ROW(tg_event_flag, TG_EVENT_UNFINISHED)
    ROW(tg_arg_type, TG_ARG_INTEGER)
    ROW(tg_arg_type, TG_ARG_UNSIGNED)
    ROW(tg_arg_type, TG_ARG_REAL)
    ROW(tg_arg_type, TG_ARG_TEXT)
    ROW(tg_arg_type, TG_ARG_JSON)
    ROW(tg_arg_type, TG_ARG_FLOW_OUT)
    ROW(tg_arg_type, TG_ARG_FLOW_IN)
    ROW(tg_owner, TG_OWN_CODE)
    ROW(tg_owner, TG_LIBRARY_CODE)
    ROW(tg_owner, TG_MPI_CODE)
    ROW(tg_owner, TG_OPENMP_CODE)
    ROW(tg_owner, TG_INTERPRETER_CODE)
    ROW(tg_owner, TG_TRACER_CODE)
    ROW(tg_sample_state, TG_RUNNING)
    ROW(tg_sample_state, TG_BLOCKED)
    ROW(tg_sample_state, TG_BLOCKED_IN_IO)
    ROW(tg_operators_file, TG_PROFILERS_FILE)
    ROW(tg_operators_file, TG_EXECUTION_TRACE_FILE)
    {NULL},
};
/* clang-format on */

const struct tracegather_binding_enumerator *tracegather_binding_enumerators(void)
{
    return enumerators;
}
