add_executable(tracegather-columns columns.c summary_tables.c tables.c)
target_link_libraries(tracegather-columns PRIVATE tg_store)
set_target_properties(tracegather-columns PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
install(TARGETS tracegather-columns RUNTIME DESTINATION libexec)

# The hooks of the source torch are beside the library in every tree, since a program needs no package for them.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/startup ${PROJECT_BINARY_DIR}/${TG_STARTUP_FOLDER} SYMBOLIC)
install(DIRECTORY startup/ DESTINATION ${TG_STARTUP_FOLDER} PATTERN __pycache__ EXCLUDE)

# A wheel has the prefix inside the package. Every other tree has the package inside the prefix.
if(NOT SKBUILD)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tracegather ${CMAKE_CURRENT_BINARY_DIR}/tracegather SYMBOLIC)
  install(DIRECTORY tracegather DESTINATION lib/python PATTERN __pycache__ EXCLUDE)
endif()
