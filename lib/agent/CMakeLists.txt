add_library(tg_agent STATIC agent.c decoder.c demangle.c live.c packer.c receiver.c roll_call.c spools.c)
target_link_libraries(tg_agent PUBLIC tg_slot tg_store)
