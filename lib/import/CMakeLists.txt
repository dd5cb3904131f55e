add_library(tg_import STATIC
  builder.c covering.c discovery.c foreign.c formats.c groups.c import.c input.c layout.c rank_trace.c ranks.c
  recent.c report.c scratch.c servers.c sorter.c steps.c text.c transfer.c writing.c)
target_link_libraries(tg_import PUBLIC tg_analysis PRIVATE tg_deflate)

# Each folder, of a format or of a shared stage, adds its own files and libraries to tg_import.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
