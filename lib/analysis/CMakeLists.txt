add_library(tg_analysis STATIC
  activity.c clock_bounds.c diff.c lane_group.c launch_pairs.c matching.c nccl_members.c pairing.c
  peer_pairing.c steps.c time_pairing.c
  graph/actors.c graph/graph.c graph/host_joins.c graph/hosts.c graph/joins.c graph/path.c graph/queues.c
  graph/recording.c graph/releases.c graph/replay.c graph/silences.c
  summary/collectives.c summary/gpu_time.c summary/memory.c summary/summary.c summary/tally.c
  verdict/blame.c verdict/causes.c verdict/cure.c verdict/findings.c verdict/joining.c verdict/lineup.c
  verdict/overview.c verdict/periods.c verdict/sections.c verdict/stages.c
  verdict/stragglers.c verdict/suspects.c verdict/usage.c)
target_link_libraries(tg_analysis PUBLIC tg_store)
