add_library(tg_analysis STATIC
  activity.c clock_bounds.c diff.c known_names.c lane_group.c launch_pairs.c matching.c nccl_members.c
  pairing.c peer_pairing.c steps.c time_pairing.c
  graph/async_messages.c graph/graph.c graph/host_waits.c graph/hosts.c graph/inferred_waits.c
  graph/locations.c graph/mpi_progress.c graph/path.c graph/queues.c graph/recording.c graph/releases.c graph/replay.c
  graph/waits.c
  summary/collectives.c summary/gpu_time.c summary/memory.c summary/summary.c summary/tally.c
  verdict/blame.c verdict/blind_spots.c verdict/bottlenecks.c verdict/candidates.c verdict/causes.c
  verdict/comparison.c verdict/culprits.c verdict/cures.c verdict/findings.c verdict/grouping.c verdict/handover.c
  verdict/links.c verdict/parameters.c verdict/peers.c verdict/periods.c verdict/rounds.c verdict/sections.c
  verdict/shapes.c verdict/statistics.c verdict/stragglers.c verdict/table.c verdict/tabulate.c
  verdict/verdict.c verdict/what_if.c)
target_link_libraries(tg_analysis PUBLIC tg_store)
