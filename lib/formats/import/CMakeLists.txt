add_library(tg_import STATIC
  alignment.c ascend.c builder.c calls.c collectives.c discovery.c document.c events.c execution_trace.c
  exported.c flows.c groups.c guesses.c halves.c import.c input.c kineto.c layout.c meetings.c numbers.c
  quoting.c record.c report.c scanner.c scratch.c series.c sorter.c timeline.c transfer.c words.c writing.c)
target_link_libraries(tg_import PUBLIC tg_analysis)
if(ISAL_INCLUDE_DIR AND ISAL_LIBRARY)
  target_compile_definitions(tg_import PRIVATE TG_HAVE_ISAL)
  target_include_directories(tg_import SYSTEM PRIVATE ${ISAL_INCLUDE_DIR})
  target_link_libraries(tg_import PRIVATE ${ISAL_LIBRARY})
else()
  target_link_libraries(tg_import PRIVATE ZLIB::ZLIB)
endif()
target_link_libraries(tg_formats PUBLIC tg_import)
