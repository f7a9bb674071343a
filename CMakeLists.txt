cmake_minimum_required(VERSION 3.25)
project(Tilesmith VERSION 0.1.0 DESCRIPTION "A tiling service for Ascend NPUs" LANGUAGES C CXX)

option(TILESMITH_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Dependencies)
include(Targets)

add_subdirectory(proto)
add_subdirectory(core)

if(TILESMITH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
