add_executable(tracegather-command
  command.c
  convert.c
  executable.c
  info.c
  main.c
  merge.c
  run.c
  stragglers.c
  supervise.c)
target_compile_definitions(tracegather-command PRIVATE TG_VERSION="${PROJECT_VERSION}" TG_SOURCES="${TG_SOURCES}")
target_link_libraries(tracegather-command PRIVATE tg_formats tg_slot)
set_target_properties(tracegather-command PROPERTIES OUTPUT_NAME tracegather)
install(TARGETS tracegather-command RUNTIME DESTINATION bin)

add_executable(tracegather-agent agent_main.c)
target_link_libraries(tracegather-agent PRIVATE tg_agent)
set_target_properties(tracegather-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-agent RUNTIME DESTINATION libexec)

if(NVTX_INCLUDE_DIR)
  add_executable(tracegather-demo demo/demo.c demo/gpu.c)
  target_include_directories(tracegather-demo SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_link_libraries(tracegather-demo PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
  install(TARGETS tracegather-demo RUNTIME DESTINATION bin)
endif()
