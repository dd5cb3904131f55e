add_library(tg_summary STATIC
  collectives.c gpu_time.c memory.c summary.c tally.c)
target_link_libraries(tg_summary PUBLIC tg_analysis)
