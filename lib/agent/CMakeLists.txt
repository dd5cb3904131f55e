add_library(tg_agent STATIC agent.c checkpoint.c decoder.c demangle.c ending.c guards.c live.c packer.c receiver.c reclock.c records.c recovery.c roll_call.c spools.c state.c)
target_link_libraries(tg_agent PUBLIC tg_slot tg_watchdog tg_store tg_analysis)
