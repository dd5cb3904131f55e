target_sources(tg_analysis PRIVATE collectives.c gpu_time.c memory.c summary.c tally.c)
