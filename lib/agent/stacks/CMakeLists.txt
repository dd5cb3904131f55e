target_sources(tg_agent PRIVATE capture.c frames.c perf.c)

target_sources(tg_agent PRIVATE
  native/elf_file.c native/lines.c native/machine.c native/modules.c native/naming.c native/owners.c
  native/rules.c native/search.c native/space.c native/spelling.c native/symbols.c native/unwind.c native/walk.c)
target_include_directories(tg_agent SYSTEM PRIVATE ${LIBDW_INCLUDE_DIR})
target_link_libraries(tg_agent PRIVATE ${LIBDW_LIBRARY} ${LIBELF_LIBRARY} ZLIB::ZLIB)

target_sources(tg_agent PRIVATE python.c python/code.c python/layout.c python/memory.c python/spots.c
  python/walk.c)
