add_subdirectory(control)

add_library(tracegather SHARED
  api.c members.c objects.c profile.c ranges.c record.c session.c spool.c stamp.c thread.c
  python/binding.c python/enumerators.c)
target_include_directories(tracegather PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>)
target_link_libraries(tracegather PRIVATE tg_control tg_mpi_wrappers tg_gather)
# nodelete: NVTX closes a library whose start fails, and ours has registered an exit handler by then.
target_link_options(tracegather PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,defs)
set_target_properties(tracegather PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER ${PROJECT_SOURCE_DIR}/lib/include/tracegather.h
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS tracegather EXPORT tracegather
        LIBRARY DESTINATION lib PUBLIC_HEADER DESTINATION include INCLUDES DESTINATION include)
target_include_directories(tracegather PRIVATE ${PROJECT_SOURCE_DIR}/mpi)
target_compile_definitions(tracegather PRIVATE TG_VERSION="${PROJECT_VERSION}")

target_sources(tracegather PRIVATE nccl/nccl.c nccl/communicators.c nccl/kernels.c)

if(NVTX_INCLUDE_DIR)
  target_sources(tracegather PRIVATE nvtx/nvtx.c nvtx/labels.c)
  target_include_directories(tracegather SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
endif()

# Apart, because `doctor` finds CUPTI in the same way.
add_library(tg_cuda_search STATIC cupti/search.c)
target_link_libraries(tg_cuda_search PUBLIC tg_core)
set(cupti_folder "")
if(CUPTI_LIBRARY)
  get_filename_component(cupti_folder "${CUPTI_LIBRARY}" DIRECTORY)
endif()
target_compile_definitions(tg_cuda_search PRIVATE TG_CUPTI_FOLDER="${cupti_folder}")

if(TG_HAVE_CUPTI)
  target_sources(tracegather PRIVATE
    cupti/cupti.c cupti/collector.c cupti/contexts.c cupti/library.c cupti/memory.c cupti/records.c cupti/work.c)
  target_include_directories(tracegather SYSTEM PRIVATE ${TG_CUPTI_INCLUDES})
  target_link_libraries(tracegather PRIVATE tg_cuda_search)
endif()
