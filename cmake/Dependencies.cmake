# Finds what the build needs, and sets TG_SOURCES and TG_MISSING_SOURCES.
include(CheckCSourceCompiles)
include(CheckSymbolExists)
include(CMakePushCheckState)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(HDF5 1.10.3 REQUIRED COMPONENTS C)
find_package(MPI REQUIRED COMPONENTS C)

cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_INCLUDES ${MPI_C_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
check_symbol_exists(OPEN_MPI mpi.h TG_HAVE_OPEN_MPI)
cmake_pop_check_state()
if(NOT TG_HAVE_OPEN_MPI)
  unset(TG_HAVE_OPEN_MPI CACHE)
  message(FATAL_ERROR "tracegather needs Open MPI; name its mpicc with -DMPI_C_COMPILER=")
endif()

find_program(PROTOC_C protoc-c REQUIRED)
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)
find_path(ISAL_INCLUDE_DIR isa-l/igzip_lib.h)
find_library(ISAL_LIBRARY isal)

# Only headers are used: NVTX has no library, and CUPTI is opened at run time.
if(TRACEGATHER_CUDA_HEADERS)
  set(cuda_search PATHS ${TRACEGATHER_CUDA_HEADERS} NO_DEFAULT_PATH)
else()
  find_program(NVCC nvcc)
  get_filename_component(nvcc_folder "${NVCC}" DIRECTORY)
  set(cuda_search HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH ${nvcc_folder}/.. /usr/local/cuda
                  PATH_SUFFIXES include extras/CUPTI/include)
endif()
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h ${cuda_search})
find_path(CUPTI_INCLUDE_DIR cupti_activity.h ${cuda_search})
find_path(CUDA_INCLUDE_DIR cuda.h ${cuda_search})
find_path(CUDA_CRT_INCLUDE_DIR crt/host_defines.h ${cuda_search})

if(CUPTI_INCLUDE_DIR AND CUDA_INCLUDE_DIR AND CUDA_CRT_INCLUDE_DIR)
  set(TG_CUPTI_INCLUDES ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR} ${CUDA_CRT_INCLUDE_DIR})
  cmake_push_check_state(RESET)
  set(CMAKE_REQUIRED_INCLUDES ${TG_CUPTI_INCLUDES})
  check_c_source_compiles("#include <cupti_activity.h>\nint main(void) { return !sizeof(CUpti_ActivityKernel9); }"
                          TG_HAVE_CUPTI)
  cmake_pop_check_state()
  # The last place where the library looks for CUPTI at run time.
  find_library(CUPTI_LIBRARY NAMES libcupti.so.13 libcupti.so.12
               HINTS ${CUPTI_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
endif()

set(TG_SOURCES "mpi")
if(NVTX_INCLUDE_DIR)
  string(APPEND TG_SOURCES ", nvtx, nccl")
else()
  list(APPEND TG_MISSING_SOURCES "nvtx and nccl (no nvtx3/nvToolsExt.h)")
endif()
if(TG_HAVE_CUPTI)
  string(APPEND TG_SOURCES ", cuda, memory")
else()
  list(APPEND TG_MISSING_SOURCES "cuda and memory (no CUPTI headers of CUDA 12 or later)")
endif()
