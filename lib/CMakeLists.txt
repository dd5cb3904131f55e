# Code that runs inside the traced process: core, record and sources. It needs libc alone.
add_library(tg_core STATIC
  core/array.c core/batch.c core/clock.c core/comm_kernels.c core/duration.c core/files.c core/launcher.c
  core/life.c core/log.c core/map.c core/model.c core/name_parts.c core/names.c core/schedule.c
  core/setting_types.c core/settings.c core/spelling.c core/text.c)
target_include_directories(tg_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tg_core PUBLIC
  TG_LIBRARY_FILE="lib/libtracegather.so.${PROJECT_VERSION_MAJOR}" TG_HELPER_PREFIX="libexec/tracegather-"
  TG_MPI_SONAME="libmpi.so.40")
target_link_libraries(tg_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(tg_slot STATIC record/board.c record/call_names.c record/helper_entry.c record/helpers.c record/injection.c record/slot.c record/windows.c)
target_link_libraries(tg_slot PUBLIC tg_core)

add_library(tracegather SHARED
  record/api.c record/members.c record/objects.c record/profile.c record/ranges.c record/record.c record/session.c record/spool.c
  record/stamp.c record/thread.c)
target_include_directories(tracegather PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tracegather PRIVATE tg_slot tg_mpi_wrappers tg_gather)
# nodelete: NVTX closes a library whose start fails, and ours has registered an exit handler by then.
target_link_options(tracegather PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(tracegather PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER include/tracegather.h
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS tracegather EXPORT tracegather
        LIBRARY DESTINATION lib PUBLIC_HEADER DESTINATION include INCLUDES DESTINATION include)

add_subdirectory(sources)

# Code that runs in the agent and the command.
add_library(tg_deflate INTERFACE)
target_link_libraries(tg_deflate INTERFACE ZLIB::ZLIB)
if(ISAL_INCLUDE_DIR AND ISAL_LIBRARY)
  target_compile_definitions(tg_deflate INTERFACE TG_HAVE_ISAL)
  target_include_directories(tg_deflate SYSTEM INTERFACE ${ISAL_INCLUDE_DIR})
  target_link_libraries(tg_deflate INTERFACE ${ISAL_LIBRARY})
endif()
foreach(folder work output store analysis formats formats/import report watch agent python)
  add_subdirectory(${folder})
endforeach()
