if(NVTX_INCLUDE_DIR)
  tg_add_source(FILES labels.c nvtx.c registry.c EXPORTS InitializeInjectionNvtx2 InitializeInjectionNvtxExtension)
  target_include_directories(tracegather SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
endif()
