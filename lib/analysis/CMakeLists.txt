add_library(tg_analysis STATIC
  activity.c call_tree.c folding.c known_names.c launch_pairs.c matches.c matching.c nccl_members.c notices.c pairing.c
  peer_pairing.c steps.c surroundings.c time_pairing.c track_group.c
  sampled_threads.c sleeping_polls.c
  function_times.c launch_ranges.c range_work.c
  edges/call_waits.c edges/commands.c edges/recorded_waits.c edges/stream_waits.c edges/survey.c edges/worker_waits.c
  graph/async_messages.c graph/build.c graph/dependencies.c graph/graph.c graph/host_waits.c graph/hosts.c
  graph/locations.c graph/lock_waits.c graph/mpi_progress.c graph/path.c graph/queues.c graph/recording.c
  graph/controller_waits.c graph/pauses.c graph/repeated_waits.c graph/replay.c
  graph/silent_waits.c graph/waits.c)
target_link_libraries(tg_analysis PUBLIC tg_store)
foreach(folder clocks summary verdict monitor hang)
  add_subdirectory(${folder})
endforeach()
