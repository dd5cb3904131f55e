target_sources(tg_analysis PRIVATE constraints.c driver.c solver.c)
