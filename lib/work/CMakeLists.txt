add_library(tg_work STATIC progress.c team.c team_work.c unfinished.c)
target_link_libraries(tg_work PUBLIC tg_core)
