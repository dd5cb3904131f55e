add_subdirectory(output)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(path chakra/chakra perfetto/perfetto)
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(schema ${path} NAME)
  add_custom_command(
    OUTPUT ${generated}/${schema}.pb-c.c ${generated}/${schema}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} ${schema}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder}
    DEPENDS ${path}.proto
    VERBATIM)
endforeach()
add_library(tg_export STATIC
  folder.c protobuf.c
  chakra/chakra.c chakra/gpu_busy.c chakra/graph.c chakra/groups.c chakra/host.c chakra/nodes.c
  chakra/order.c chakra/starts.c chakra/streams.c chakra/tensors.c chakra/treatment.c
  chrome/chrome.c
  kineto/kineto.c
  perfetto/callstacks.c perfetto/packets.c perfetto/perfetto.c perfetto/readings.c
  timeline/fields.c timeline/gpu_ranges.c timeline/lanes.c timeline/lookahead.c timeline/scene.c
  timeline/trace_events.c
  ${generated}/chakra.pb-c.c ${generated}/perfetto.pb-c.c)
target_include_directories(tg_export SYSTEM PRIVATE ${generated} ${PROTOBUF_C_INCLUDE_DIR})
target_link_libraries(tg_export PUBLIC tg_analysis tg_output PRIVATE ${PROTOBUF_C_LIBRARY})

if(TG_HAVE_OTF2)
  target_sources(tg_export PRIVATE
    otf2/archive.c otf2/catalogue.c otf2/communication.c otf2/definitions.c otf2/events.c otf2/file_io.c
    otf2/labels.c otf2/location.c otf2/messages.c otf2/one_sided.c otf2/otf2.c otf2/regions.c otf2/survey.c)
  target_include_directories(tg_export SYSTEM PRIVATE ${OTF2_INCLUDE_DIR})
  target_link_libraries(tg_export PRIVATE ${OTF2_LIBRARY})
  target_compile_definitions(tg_export INTERFACE TG_HAVE_OTF2)
endif()
