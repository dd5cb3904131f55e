set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(schema chakra perfetto)
  add_custom_command(
    OUTPUT ${generated}/${schema}.pb-c.c ${generated}/${schema}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${generated} ${schema}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${schema}.proto
    VERBATIM)
endforeach()
add_library(tg_formats STATIC
  folder.c json.c output.c records.c
  fields.c gpu_ranges.c lanes.c scene.c survey.c
  chrome.c kineto.c trace_events.c
  perfetto.c perfetto_packets.c ${generated}/perfetto.pb-c.c
  chakra.c chakra_graph.c chakra_host.c chakra_nodes.c chakra_order.c chakra_starts.c
  chakra_streams.c chakra_tensors.c ${generated}/chakra.pb-c.c)
target_include_directories(tg_formats SYSTEM PRIVATE ${generated} ${PROTOBUF_C_INCLUDE_DIR})
target_link_libraries(tg_formats PUBLIC tg_analysis PRIVATE ${PROTOBUF_C_LIBRARY} ZLIB::ZLIB)
