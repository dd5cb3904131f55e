add_library(tg_verdict STATIC
  blame.c blind_spots.c bottlenecks.c candidates.c causes.c comparison.c culprits.c cures.c diff.c findings.c
  grouping.c handover.c links.c parameters.c peers.c periods.c rounds.c sections.c shapes.c statistics.c
  stragglers.c table.c tabulate.c verdict.c what_if.c)
target_link_libraries(tg_verdict PUBLIC tg_analysis)
