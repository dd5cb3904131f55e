set(TG_STARTUP_FOLDER libexec/tracegather-python)

# Code that runs inside the traced process. It needs libc alone.
add_subdirectory(core)
add_subdirectory(runtime)

# Code that runs in the agent and the command.
add_library(tg_deflate INTERFACE)
target_link_libraries(tg_deflate INTERFACE ZLIB::ZLIB)
if(ISAL_INCLUDE_DIR AND ISAL_LIBRARY)
  target_compile_definitions(tg_deflate INTERFACE TG_HAVE_ISAL)
  target_include_directories(tg_deflate SYSTEM INTERFACE ${ISAL_INCLUDE_DIR})
  target_link_libraries(tg_deflate INTERFACE ${ISAL_LIBRARY})
endif()
foreach(folder work store analysis import export report agent python)
  add_subdirectory(${folder})
endforeach()
