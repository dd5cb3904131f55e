add_executable(tracegather-columns columns.c tables.c)
target_link_libraries(tracegather-columns PRIVATE tg_store)
set_target_properties(tracegather-columns PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-columns RUNTIME DESTINATION libexec)

# A wheel has the prefix inside the package. Every other tree has the package inside the prefix.
if(NOT SKBUILD)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tracegather ${CMAKE_CURRENT_BINARY_DIR}/tracegather SYMBOLIC)
  install(DIRECTORY tracegather DESTINATION lib/python PATTERN __pycache__ EXCLUDE)
endif()
