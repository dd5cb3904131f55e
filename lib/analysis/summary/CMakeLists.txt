add_library(tg_summary STATIC
  collectives.c file_io.c functions.c gpu_time.c memory.c messages.c mpi_time.c summary.c tally.c traffic.c
  wait_states.c)
target_link_libraries(tg_summary PUBLIC tg_analysis)
