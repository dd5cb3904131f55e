target_sources(tg_analysis PRIVATE ../launch_pairs.c ../steps.c)
