add_library(tg_hang STATIC
  communicators.c cycles.c diagnose.c diagnosis.c dump_blockages.c dump_doubts.c dump_progress.c dumps.c
  endpoints.c exchange.c inference.c questioning.c snapshot.c stacks.c state.c state_file.c state_format_1.c)
target_link_libraries(tg_hang PUBLIC tg_control tg_store)
