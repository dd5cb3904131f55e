cmake_minimum_required(VERSION 3.18)
project(tracegather VERSION 0.1.0 DESCRIPTION "Finds the rank that slows a distributed job" LANGUAGES C)

option(TRACEGATHER_TESTS "Build the tests" OFF)
option(TRACEGATHER_WERROR "Treat warnings as errors" OFF)
option(TRACEGATHER_ASSERTIONS "Check invariants with assert(), which ends the process if one fails" OFF)
option(TRACEGATHER_SANITIZE "Build with ASan and UBSan, for the unit tests" OFF)
set(TRACEGATHER_CUDA_HEADERS "" CACHE STRING "Folders with the NVTX, CUPTI and CUDA headers, if not a toolkit's")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-missing-field-initializers
                    $<$<BOOL:${TRACEGATHER_WERROR}>:-Werror>)
if(TRACEGATHER_ASSERTIONS OR TRACEGATHER_SANITIZE)
  add_compile_options(-UNDEBUG)
endif()
if(TRACEGATHER_SANITIZE)
  # The reports need only the tables of lines, and the rest of the debug information is slow to make.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

# The build tree has the installed tree's shape, so each part finds the others in the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads the search path with an empty entry, which means the job's working folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

include(cmake/Dependencies.cmake)
if(SKBUILD AND TG_MISSING_SOURCES)
  # With no toolkit, the headers come from NVIDIA's packages, which pyproject.toml has pip fetch for the build.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import glob, sys; print(*(f for p in sys.path for f in glob.glob(p + '/nvidia/*/include')), sep=';')"
    OUTPUT_VARIABLE TRACEGATHER_CUDA_HEADERS OUTPUT_STRIP_TRAILING_WHITESPACE)
  foreach(found NVTX_INCLUDE_DIR CUPTI_INCLUDE_DIR CUDA_INCLUDE_DIR CUDA_CRT_INCLUDE_DIR TG_HAVE_CUPTI)
    unset(${found} CACHE)
  endforeach()
  unset(TG_MISSING_SOURCES)
  include(cmake/Dependencies.cmake)
  # pip removes that folder, and anybody could then make it anew with a CUPTI of their own.
  set(CUPTI_LIBRARY "")
endif()
add_subdirectory(lib)
add_subdirectory(mpi)
add_subdirectory(tools)
include(cmake/Install.cmake)
include(cmake/Packages.cmake)

if(TRACEGATHER_TESTS)
  enable_testing()
  set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)
  add_subdirectory(tests)
endif()

message(STATUS "tracegather sources built: ${TG_SOURCES}")
if(NOT TG_HAVE_OTF2)
  message(STATUS "tracegather export NOT built: otf2 (no OTF2 library of version 3); see docs/install.md")
endif()
if(NOT TG_HAVE_SQLITE)
  message(STATUS "tracegather import NOT built: Nsight Systems (no SQLite library); see docs/install.md")
endif()
foreach(missing IN LISTS TG_MISSING_SOURCES)
  message(STATUS "tracegather source NOT built: ${missing}; see docs/install.md")
endforeach()
