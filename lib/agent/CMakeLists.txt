add_library(tg_agent STATIC
  agent.c begun_ranges.c checkpoint.c children.c decoder.c demangle.c ending.c folder.c guards.c lingering.c
  live.c members.c operators.c packer.c packing.c pending.c receiver.c records.c sites.c spools.c state.c
  monitor/alerts.c monitor/hooks.c monitor/judge.c monitor/keeper.c monitor/metrics.c monitor/monitor.c
  monitor/orders.c monitor/ring.c monitor/summariser.c monitor/tally.c
  recovery/clocks.c recovery/completeness.c recovery/format_1.c recovery/manifest.c recovery/merge.c
  recovery/orphans.c recovery/parts.c recovery/successor.c
  relay/clocks.c relay/folder.c relay/intake.c relay/sender.c
  sampling/counters.c
  sampling/accounts.c sampling/file_io.c sampling/harvest.c sampling/processes.c sampling/sampler.c
  sampling/thread.c
  watchdog/freeze.c watchdog/main_thread.c watchdog/observer.c watchdog/processes.c watchdog/stacks.c
  watchdog/watchdog.c)
target_link_libraries(tg_agent PUBLIC tg_control tg_analysis tg_hang tg_import tg_report tg_watch)
add_subdirectory(sampling/counters)
add_subdirectory(stacks)
