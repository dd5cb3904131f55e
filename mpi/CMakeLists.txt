# These use MPI's header but do not link it: see symbols.h.
add_library(tg_gather STATIC clock_sync.c gather.c gather_plan.c symbols.c)
target_include_directories(tg_gather SYSTEM PUBLIC ${MPI_C_INCLUDE_DIRS})
target_link_libraries(tg_gather PUBLIC tg_control)

add_library(tg_mpi_wrappers OBJECT
  call.c communicators.c datatypes.c engine.c following.c init.c rebind.c requests.c
  wrap_receives.c wrap_regular.c wrap_requests.c wrap_spawn.c wrap_unrecorded.c)
# A vector load of fields that were just stored one by one stalls for longer than a wrapper should take.
target_compile_options(tg_mpi_wrappers PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)
target_link_libraries(tg_mpi_wrappers PRIVATE tg_gather)

add_executable(tracegather-proxy proxy.c)
target_link_libraries(tracegather-proxy PRIVATE tg_gather MPI::MPI_C)
set_target_properties(tracegather-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-proxy RUNTIME DESTINATION libexec)

add_library(tracegather-team MODULE team_link.c)
target_include_directories(tracegather-team PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(tracegather-team PRIVATE MPI::MPI_C)
set_target_properties(tracegather-team PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-team LIBRARY DESTINATION libexec)
