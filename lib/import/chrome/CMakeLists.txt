target_sources(tg_import PRIVATE
  ascend.c ascend_launches.c ascend_tasks.c ascend_totals.c begin_end.c calls.c collectives.c document.c
  doubts.c events.c exported.c flows.c format.c hccl.c interned.c kineto.c parser.c record.c
  stream.c timeline.c)
