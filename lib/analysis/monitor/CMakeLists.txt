add_library(tg_watch STATIC course.c levels.c onset.c routines.c stalls.c watch.c)
target_link_libraries(tg_watch PUBLIC tg_verdict)
