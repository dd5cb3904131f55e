add_library(tg_core STATIC
  array.c batch.c clock.c comm_kernels.c duration.c file_system.c files.c keywords.c launcher.c liveness.c
  log.c map.c model.c names.c option_types.c options.c pool.c schedule.c settings.c spelling.c stack.c text.c)
target_include_directories(tg_core PUBLIC ${PROJECT_SOURCE_DIR}/lib)
target_compile_definitions(tg_core PUBLIC
  TG_LIBRARY_FILE="lib/libtracegather.so.${PROJECT_VERSION_MAJOR}" TG_HELPER_PREFIX="libexec/tracegather-"
  TG_MPI_SONAME="libmpi.so.40")
target_link_libraries(tg_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
