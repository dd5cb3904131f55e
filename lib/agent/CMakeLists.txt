add_library(tg_agent STATIC
  agent.c begun_ranges.c checkpoint.c decoder.c demangle.c ending.c guards.c live.c members.c packer.c packing.c
  receiver.c records.c rendezvous.c spools.c state.c
  recovery/clocks.c recovery/completeness.c recovery/format_1.c recovery/manifest.c recovery/merge.c
  recovery/parts.c recovery/successor.c
  watchdog/freeze.c watchdog/observer.c watchdog/watchdog.c)
target_link_libraries(tg_agent PUBLIC tg_control tg_analysis tg_hang)
