# Installs everything besides the programs and the library. Each file finds the prefix from its own path, so that
# an installation can be moved.
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(made ${PROJECT_BINARY_DIR}/packaging)

install(EXPORT tracegather NAMESPACE tracegather:: FILE tracegatherConfig.cmake DESTINATION lib/cmake/tracegather)
write_basic_package_version_file(${made}/tracegatherConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${made}/tracegatherConfigVersion.cmake DESTINATION lib/cmake/tracegather)
configure_file(${packaging}/tracegather.pc.in ${made}/tracegather.pc @ONLY)
install(FILES ${made}/tracegather.pc DESTINATION lib/pkgconfig)

# man and bash look for share/ beside the folder on PATH, so a wheel puts these files in the environment's share/.
if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
else()
  set(share share)
  install(FILES ${packaging}/modulefile
          DESTINATION share/tracegather/modulefiles/tracegather RENAME ${PROJECT_VERSION})
endif()
install(DIRECTORY slurm DESTINATION ${share}/tracegather USE_SOURCE_PERMISSIONS)
install(FILES README.md DESTINATION ${share}/doc/tracegather)
install(DIRECTORY docs DESTINATION ${share}/doc/tracegather PATTERN __pycache__ EXCLUDE)
install(FILES ${packaging}/completion.bash DESTINATION ${share}/bash-completion/completions RENAME tracegather)

# The man page is made by running the command, so only a build whose command can run here has one.
if(NOT CMAKE_CROSSCOMPILING AND NOT TRACEGATHER_SANITIZE)
  add_custom_command(
    OUTPUT ${made}/tracegather.1
    COMMAND sh ${packaging}/make-man-page $<TARGET_FILE:tracegather-command> ${PROJECT_VERSION} ${made}/tracegather.1
    DEPENDS tracegather-command ${packaging}/make-man-page
    VERBATIM)
  add_custom_target(man-page ALL DEPENDS ${made}/tracegather.1)
  install(FILES ${made}/tracegather.1 DESTINATION ${share}/man/man1)
endif()
