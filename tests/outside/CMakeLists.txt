# A user's project, which test_packages.py builds against an installation.
cmake_minimum_required(VERSION 3.18)
project(solver C)
find_package(tracegather 0.1 REQUIRED)
find_package(MPI REQUIRED)
add_executable(solver solver.c)
target_link_libraries(solver PRIVATE tracegather::tracegather MPI::MPI_C)
