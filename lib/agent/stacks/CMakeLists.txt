target_sources(tg_agent PRIVATE capture.c frames.c perf.c)

target_sources(tg_agent PRIVATE native.c)

target_sources(tg_agent PRIVATE python.c)
