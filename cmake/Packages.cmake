# `cpack` in the build folder makes a .tar.gz and, where Debian's tools are, a .deb.
set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR "") # `git archive` makes source packages, and knows what to leave out
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/cpack-generator.cmake)
set(CPACK_PACKAGE_FILE_NAME tracegather-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The tracegather maintainers" CACHE STRING "The maintainer that the .deb names")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Records the NVTX ranges, MPI calls and GPU work of every rank into one trace
with aligned clocks, names the rank that the others wait for, and exports the
trace for Perfetto, HolisticTraceAnalysis and ASTRA-sim.")
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS openmpi-bin)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3 (>= 3.10), python3-numpy")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/prerm)

# The .deb alone puts the package on the path of the system's Python.
file(WRITE ${PROJECT_BINARY_DIR}/packaging/tracegather.pth "../../python\n")
install(FILES ${PROJECT_BINARY_DIR}/packaging/tracegather.pth DESTINATION lib/python3/dist-packages
        COMPONENT debian EXCLUDE_FROM_ALL)

include(CPack)
