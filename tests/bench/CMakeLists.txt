add_executable(generated-jobs generated_jobs.c
  generator/delays.c generator/description.c generator/farm.c generator/gpu_training.c generator/job.c generator/mpi_calls.c
  generator/noise.c generator/programs.c generator/shapes.c generator/simulation.c generator/trace.c generator/truth.c)
add_executable(large-job large_job.c)
target_link_libraries(generated-jobs PRIVATE tg_store)
target_link_libraries(large-job PRIVATE tg_store)

add_executable(hot-path hot_path.c)
target_include_directories(hot-path SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
target_link_libraries(hot-path PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
foreach(program excess excess-mpi)
  add_executable(${program} excess.c)
  target_include_directories(${program} SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_link_libraries(${program} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(excess-mpi PRIVATE MPI::MPI_C)
target_compile_definitions(excess-mpi PRIVATE WITH_MPI)
add_executable(gaps gaps.c)
target_include_directories(gaps SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
target_link_libraries(gaps PRIVATE ${CMAKE_DL_LIBS})
add_executable(packing packing.c)
target_include_directories(packing SYSTEM PRIVATE ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(packing PRIVATE tg_store)

add_executable(gather-cost gather_cost.c)
target_include_directories(gather-cost PRIVATE ${PROJECT_SOURCE_DIR}/mpi)
target_link_libraries(gather-cost PRIVATE tg_gather MPI::MPI_C)
target_link_options(gather-cost PRIVATE LINKER:--wrap=tg_gather_group_size)

# The linker takes these definitions first, and so leaves the store's own out.
add_executable(tracegather-with-libraries library_code.c $<TARGET_OBJECTS:tracegather-command>)
get_target_property(command_libraries tracegather-command LINK_LIBRARIES)
target_link_libraries(tracegather-with-libraries PRIVATE ${command_libraries})
target_compile_definitions(tracegather-with-libraries PRIVATE $<TARGET_PROPERTY:tg_store,COMPILE_DEFINITIONS>)
target_include_directories(tracegather-with-libraries SYSTEM PRIVATE $<TARGET_PROPERTY:tg_store,INCLUDE_DIRECTORIES>)

add_executable(watched-job watched_job.c)
target_link_libraries(watched-job PRIVATE tg_agent)
