# Code that runs inside the traced process: core, record and sources. It needs libc alone.
add_library(tg_core STATIC
  core/array.c core/batch.c core/clock.c core/files.c core/launcher.c core/log.c core/map.c
  core/model.c core/names.c core/schedule.c core/setting_types.c core/settings.c core/text.c)
target_include_directories(tg_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tg_core PUBLIC
  TG_LIBRARY_FILE="lib/libtracegather.so.${PROJECT_VERSION_MAJOR}" TG_HELPER_PREFIX="libexec/tracegather-")
target_link_libraries(tg_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(tg_slot STATIC record/helpers.c record/slot.c record/windows.c)
target_link_libraries(tg_slot PUBLIC tg_core)

add_library(tracegather SHARED record/api.c record/record.c record/session.c record/spool.c)
target_include_directories(tracegather PUBLIC include)
target_compile_definitions(tracegather PRIVATE TG_MPI_SONAME="libmpi.so.40")
target_link_libraries(tracegather PRIVATE tg_slot tg_mpi_wrappers tg_gather)
# nodelete: NVTX closes a library whose start fails, and ours has registered an exit handler by then.
target_link_options(tracegather PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(tracegather PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER include/tracegather.h
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS tracegather LIBRARY DESTINATION lib PUBLIC_HEADER DESTINATION include)

if(NVTX_INCLUDE_DIR)
  target_sources(tracegather PRIVATE sources/nvtx.c)
  target_include_directories(tracegather SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
endif()
if(TG_HAVE_CUPTI)
  get_filename_component(cupti_folder "${CUPTI_LIBRARY}" DIRECTORY)
  target_sources(tracegather PRIVATE sources/cupti.c sources/cupti_library.c sources/cupti_records.c)
  target_include_directories(tracegather SYSTEM PRIVATE ${TG_CUPTI_INCLUDES})
  target_compile_definitions(tracegather PRIVATE TG_CUPTI_FOLDER="${cupti_folder}")
endif()

# Code that runs in the agent and the command.
add_library(tg_store STATIC
  store/chunk.c store/clock_model.c store/cursor.c store/file.c store/packet.c store/parts.c store/schema.c store/trace.c
  store/writer.c)
target_include_directories(tg_store SYSTEM PRIVATE ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(tg_store PUBLIC tg_core m PRIVATE ${HDF5_C_LIBRARIES} ZLIB::ZLIB)
if(HDF5_IS_PARALLEL)
  target_link_libraries(tg_store PRIVATE MPI::MPI_C)
endif()
if(ISAL_INCLUDE_DIR AND ISAL_LIBRARY)
  target_compile_definitions(tg_store PRIVATE TG_HAVE_ISAL)
  target_include_directories(tg_store SYSTEM PRIVATE ${ISAL_INCLUDE_DIR})
  target_link_libraries(tg_store PRIVATE ${ISAL_LIBRARY})
endif()

add_library(tg_agent STATIC agent/agent.c agent/decoder.c agent/packer.c agent/receiver.c agent/spools.c)
target_link_libraries(tg_agent PUBLIC tg_slot tg_store)

add_library(tg_analysis STATIC
  analysis/activity.c analysis/blame.c analysis/findings.c analysis/launches.c analysis/matching.c
  analysis/pairing.c analysis/periods.c analysis/stragglers.c analysis/timeline.c analysis/waits.c)
target_link_libraries(tg_analysis PUBLIC tg_store)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/chakra.pb-c.c ${generated}/chakra.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} chakra.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/formats
  DEPENDS formats/chakra.proto
  VERBATIM)
add_library(tg_formats STATIC
  formats/chakra.c formats/chakra_nodes.c formats/chrome.c formats/json.c formats/lanes.c formats/output.c
  ${generated}/chakra.pb-c.c)
target_include_directories(tg_formats SYSTEM PRIVATE ${generated} ${PROTOBUF_C_INCLUDE_DIR})
target_link_libraries(tg_formats PUBLIC tg_analysis PRIVATE ${PROTOBUF_C_LIBRARY} ZLIB::ZLIB)
