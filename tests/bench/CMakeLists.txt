add_executable(generated-jobs generated_jobs.c simulation.c)
add_executable(large-job large_job.c simulation.c)
target_link_libraries(generated-jobs PRIVATE tg_analysis)
target_link_libraries(large-job PRIVATE tg_store)

add_executable(hot-path hot_path.c)
target_include_directories(hot-path SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
target_link_libraries(hot-path PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
