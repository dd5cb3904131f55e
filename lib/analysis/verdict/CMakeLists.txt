add_library(tg_verdict STATIC
  blame.c blind_spots.c bottlenecks.c calls.c candidates.c changes.c comparison.c cuts.c describe_cause.c
  describe_ranks.c describe_shape.c detection.c diff.c findings.c grouping.c handover.c links.c loops.c
  main_loop.c markers.c nesting.c parameters.c peers.c periods.c repetition.c rounds.c sections.c statistics.c
  stragglers.c stretches.c stuck_work.c table.c tabulate.c training_steps.c turns.c verdict.c what_if.c
  common_starts.c controller.c idle_stages.c
  explanation.c why/compared_time.c why/explain.c why/functions.c why/gaps.c why/mechanism.c
  why/autograd.c why/gpu_work.c why/loaders.c why/openmp.c why/states.c
  why/awaited.c why/gil.c why/mesh.c why/phases.c why/tokens.c
  summed/charge.c summed/doubts.c summed/gather.c summed/mechanism.c summed/partners.c summed/replay.c)
target_link_libraries(tg_verdict PUBLIC tg_analysis)
