add_executable(generated-jobs generated_jobs.c simulation.c)
add_executable(large-job large_job.c simulation.c)
target_link_libraries(generated-jobs PRIVATE tg_analysis)
target_link_libraries(large-job PRIVATE tg_store)
