add_library(tg_analysis STATIC
  activity.c blame.c findings.c launches.c matching.c nccl_members.c
  pairing.c periods.c stragglers.c timeline.c waits.c)
target_link_libraries(tg_analysis PUBLIC tg_store)
