add_library(tracegather SHARED
  api.c current.c deep_ranges.c devices.c entry.c garbage.c members.c objects.c pending.c polls.c profile.c ptracer.c
  python_api.c ranges.c record.c session.c spool.c spool_file.c stamp.c thread.c python/binding.c
  python/enumerators.c python/operators.c)
target_include_directories(tracegather PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>)
target_link_libraries(tracegather PRIVATE tg_control tg_mpi_front)
# The linker keeps only the parts of tg_core that the library can reach, so a test can check which those are.
target_compile_options(tg_core PRIVATE -ffunction-sections -fdata-sections)
target_link_options(tracegather PRIVATE LINKER:--gc-sections)
# nodelete: NVTX closes a library whose start fails, and ours has registered an exit handler by then.
target_link_options(tracegather PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,defs)
# now: binding a symbol at its first call saves all registers on the program's stack, which may be small.
target_link_options(tracegather PRIVATE LINKER:-z,now)
# mpi/front/sites.c needs the compiler's unwinder, but the traced process may gain no library.
target_link_options(tracegather PRIVATE -static-libgcc)
set_target_properties(tracegather PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER ${PROJECT_SOURCE_DIR}/lib/include/tracegather.h
  LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
install(TARGETS tracegather EXPORT tracegather
        LIBRARY DESTINATION lib PUBLIC_HEADER DESTINATION include INCLUDES DESTINATION include)
target_include_directories(tracegather PRIVATE ${PROJECT_SOURCE_DIR}/mpi)
target_compile_definitions(tracegather PRIVATE TG_VERSION="${PROJECT_VERSION}")

# Builds a source of events into the library. EXPORTS are the symbols by which the outside finds the source.
function(tg_add_source)
  cmake_parse_arguments(source "" "" "FILES;EXPORTS" ${ARGN})
  target_sources(tracegather PRIVATE ${source_FILES})
  set_property(TARGET tracegather APPEND PROPERTY TG_EXPORTS ${source_EXPORTS})
endfunction()

# Every folder with a CMakeLists.txt is built, so a new source needs no line here.
file(GLOB build_files CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(build_file IN LISTS build_files)
  get_filename_component(folder ${build_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

get_target_property(source_exports tracegather TG_EXPORTS)
configure_file(exports.map.in exports.map @ONLY)
