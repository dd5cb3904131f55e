target_sources(tg_analysis PRIVATE solver.c)
