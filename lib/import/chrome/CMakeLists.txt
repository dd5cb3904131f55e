target_sources(tg_import PRIVATE
  ascend.c begin_end.c calls.c collectives.c document.c events.c exported.c flows.c format.c interned.c
  kineto.c parser.c record.c stream.c timeline.c)
