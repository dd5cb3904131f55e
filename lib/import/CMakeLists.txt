add_library(tg_import STATIC
  alignment.c ascend.c builder.c calls.c collectives.c discovery.c document.c events.c execution_trace.c
  exported.c flows.c groups.c guesses.c halves.c import.c input.c kineto.c layout.c meetings.c numbers.c
  quoting.c record.c report.c scanner.c scratch.c series.c sorter.c timeline.c transfer.c unnamed.c words.c writing.c)
target_link_libraries(tg_import PUBLIC tg_analysis PRIVATE tg_deflate)
