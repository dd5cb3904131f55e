if(TG_HAVE_SQLITE)
  target_sources(tg_import PRIVATE
    communicators.c cuda.c database.c format.c mpi_calls.c names.c nccl.c nvtx.c payloads.c processes.c reader.c
    session.c step_ranges.c synchronisation.c)
  target_include_directories(tg_import SYSTEM PRIVATE ${SQLITE_INCLUDE_DIR})
  target_link_libraries(tg_import PRIVATE ${SQLITE_LIBRARY})
  target_compile_definitions(tg_import PRIVATE TG_HAVE_SQLITE)
endif()
