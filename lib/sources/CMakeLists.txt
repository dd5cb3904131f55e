target_sources(tracegather PRIVATE nccl.c nccl_communicators.c nccl_kernels.c)

if(NVTX_INCLUDE_DIR)
  target_sources(tracegather PRIVATE nvtx.c nvtx_labels.c)
  target_include_directories(tracegather SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
endif()

# Apart, because `doctor` finds CUPTI in the same way.
add_library(tg_cuda_search STATIC cuda_search.c)
target_link_libraries(tg_cuda_search PUBLIC tg_core)
set(cupti_folder "")
if(CUPTI_LIBRARY)
  get_filename_component(cupti_folder "${CUPTI_LIBRARY}" DIRECTORY)
endif()
target_compile_definitions(tg_cuda_search PRIVATE TG_CUPTI_FOLDER="${cupti_folder}")

if(TG_HAVE_CUPTI)
  target_sources(tracegather PRIVATE
    cupti.c cupti_collector.c cupti_contexts.c cupti_library.c cupti_memory.c cupti_records.c cupti_work.c)
  target_include_directories(tracegather SYSTEM PRIVATE ${TG_CUPTI_INCLUDES})
  target_link_libraries(tracegather PRIVATE tg_cuda_search)
endif()
