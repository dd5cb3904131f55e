add_library(tg_watchdog STATIC exchange.c observer.c state.c watchdog.c)
target_link_libraries(tg_watchdog PUBLIC tg_slot)

add_library(tg_watch STATIC communicators.c cycles.c diagnosis.c json.c sides.c survey.c text.c)
target_link_libraries(tg_watch PUBLIC tg_watchdog tg_output tg_store)
