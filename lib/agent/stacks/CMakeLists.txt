target_sources(tg_agent PRIVATE frames.c)

target_sources(tg_agent PRIVATE native.c)

target_sources(tg_agent PRIVATE python.c)
