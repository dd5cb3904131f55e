set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/chakra.pb-c.c ${generated}/chakra.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} chakra.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS chakra.proto
  VERBATIM)
add_library(tg_formats STATIC
  chakra.c chakra_nodes.c chrome.c json.c lanes.c output.c
  ${generated}/chakra.pb-c.c)
target_include_directories(tg_formats SYSTEM PRIVATE ${generated} ${PROTOBUF_C_INCLUDE_DIR})
target_link_libraries(tg_formats PUBLIC tg_analysis PRIVATE ${PROTOBUF_C_LIBRARY} ZLIB::ZLIB)
