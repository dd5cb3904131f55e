target_sources(tg_report PRIVATE json.c tables.c)
