# Nothing here links MPI but the proxy and the team's module: see front/lookup.h.
add_library(tg_mpi_front OBJECT front/backend.c front/claim.c front/front.c front/rebind.c front/sites.c)
add_library(tg_mpi_shared STATIC front/lookup.c gather_plan.c)
target_include_directories(tg_mpi_shared PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tg_mpi_shared PUBLIC tg_control)
target_link_libraries(tg_mpi_front PRIVATE tg_mpi_shared)

set(gather clock_sync.c gather.c symbols.c)
set(counted wrap_collectives.c wrap_io.c wrap_messages.c wrap_rma.c)
set(uncounted call.c communicators.c datatypes.c engine.c files.c following.c init.c requests.c
  wrap_communicators.c wrap_epochs.c wrap_files.c wrap_partitions.c wrap_probes.c wrap_requests.c wrap_unseen.c)

# This is Open MPI's gather for the proxy.
add_library(tg_gather STATIC ${gather})
target_include_directories(tg_gather SYSTEM PUBLIC ${MPI_C_INCLUDE_DIRS})
target_link_libraries(tg_gather PUBLIC tg_mpi_shared)
set_target_properties(tg_gather PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Compiles the sources for one ABI, and joins them into one object with no global symbol: see front/backend.h.
function(add_backend abi definition)
  add_library(tg_${abi} OBJECT ${gather} ${counted} ${uncounted})
  add_library(tg_${abi}_large OBJECT ${counted})
  target_compile_definitions(tg_${abi}_large PRIVATE TG_LARGE_COUNTS)
  # The large-count forms are many, and seldom called often. So they are compiled for size.
  target_compile_options(tg_${abi}_large PRIVATE -Os)
  set_target_properties(tg_${abi}_large PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  foreach(target tg_${abi} tg_${abi}_large)
    target_compile_definitions(${target} PRIVATE ${definition})
    target_include_directories(${target} SYSTEM PRIVATE ${ARGN})
    # A vector load of fields that were just stored one by one stalls for longer than a wrapper should take.
    target_compile_options(${target} PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize -fno-lto)
    target_link_libraries(${target} PRIVATE tg_mpi_shared)
  endforeach()
  set(objects $<TARGET_OBJECTS:tg_${abi}> $<TARGET_OBJECTS:tg_${abi}_large>)
  add_custom_command(OUTPUT ${abi}.o
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${abi}.o ${objects}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${abi}.o
    DEPENDS tg_${abi} tg_${abi}_large ${objects} COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(tg_${abi}_backend DEPENDS ${abi}.o)
  add_dependencies(tracegather tg_${abi}_backend)
  target_link_libraries(tracegather PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${abi}.o tg_mpi_shared)
endfunction()

add_backend(open_mpi TG_FOR_OPEN_MPI ${MPI_C_INCLUDE_DIRS})
# The sanitized build serves the unit tests and the command, and is never loaded into an MPI program.
if(NOT TRACEGATHER_SANITIZE)
  add_backend(mpich TG_FOR_MPICH)
  add_backend(standard_abi TG_FOR_STANDARD_ABI)
  set_target_properties(tg_mpich tg_standard_abi PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

add_executable(tracegather-proxy proxy.c)
target_link_libraries(tracegather-proxy PRIVATE tg_gather MPI::MPI_C)
set_target_properties(tracegather-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-proxy RUNTIME DESTINATION libexec)

add_library(tracegather-team MODULE team_link.c)
target_include_directories(tracegather-team PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(tracegather-team PRIVATE MPI::MPI_C)
set_target_properties(tracegather-team PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-team LIBRARY DESTINATION libexec)
