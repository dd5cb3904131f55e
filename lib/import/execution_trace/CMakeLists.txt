target_sources(tg_import PRIVATE execution_trace.c)
