# Dumps become a snapshot for `hang`, not a trace, so this is a library of its own.
add_library(tg_flight_recorder STATIC
  dump.c entry.c files.c folder.c groups.c json.c pickle.c pickle_opcodes.c queues.c restarts.c runs.c
  statuses.c value.c)
target_link_libraries(tg_flight_recorder PUBLIC tg_import tg_hang)
