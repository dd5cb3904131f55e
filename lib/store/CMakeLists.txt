add_library(tg_store STATIC
  alerts.c chunk.c clock_model.c column.c cursor.c dataset.c driver.c file.c format_1.c hdf5_internals.c header.c inflate.c
  layout.c load.c lock.c named_operations.c packet.c packet_tables.c publish.c samples.c schema.c summaries.c trace.c unknown_kinds.c unpack.c writer.c)
target_include_directories(tg_store SYSTEM PRIVATE ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(tg_store PUBLIC tg_work m PRIVATE ${HDF5_C_LIBRARIES} ZLIB::ZLIB)
if(HDF5_IS_PARALLEL)
  target_link_libraries(tg_store PRIVATE MPI::MPI_C)
endif()
if(ISAL_INCLUDE_DIR AND ISAL_LIBRARY)
  target_compile_definitions(tg_store PRIVATE TG_HAVE_ISAL)
  target_include_directories(tg_store SYSTEM PRIVATE ${ISAL_INCLUDE_DIR})
  target_link_libraries(tg_store PRIVATE ${ISAL_LIBRARY})
endif()
