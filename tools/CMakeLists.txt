add_executable(tracegather-command
  command.c
  convert.c
  diff.c
  doctor/checkup.c
  doctor/doctor.c
  doctor/gpu.c
  doctor/node.c
  doctor/sampling.c
  executable.c
  hang.c
  heap.c
  import.c
  info.c
  main.c
  merge.c
  report.c
  run.c
  stragglers.c
  summary.c
  supervise.c
  trigger.c
  watcher.c)
target_compile_definitions(tracegather-command PRIVATE TG_VERSION="${PROJECT_VERSION}" TG_SOURCES="${TG_SOURCES}")
target_link_libraries(tracegather-command PRIVATE
  tg_agent tg_report tg_export tg_flight_recorder tg_import tg_control tg_cuda_search)
# doctor looks for the MPI library in the folder where the helpers find it.
list(GET MPI_C_LIBRARIES 0 mpi_library)
get_filename_component(mpi_folder "${mpi_library}" DIRECTORY)
target_compile_definitions(tracegather-command PRIVATE TG_MPI_FOLDER="${mpi_folder}")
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
