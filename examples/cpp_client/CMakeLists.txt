cmake_minimum_required(VERSION 3.25)
project(TilesmithExample LANGUAGES CXX)

set(TILESMITH_GIT_URL "" CACHE STRING "Build Tilesmith from here instead of finding it installed")
set(TILESMITH_GIT_TAG main CACHE STRING "The branch, tag or commit to build")

if(TILESMITH_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Tilesmith GIT_REPOSITORY ${TILESMITH_GIT_URL} GIT_TAG ${TILESMITH_GIT_TAG})
  FetchContent_MakeAvailable(Tilesmith)
else()
  find_package(Tilesmith 0.1 REQUIRED)
endif()

add_executable(tile_rows tile_rows.cc)
target_link_libraries(tile_rows PRIVATE Tilesmith::client)
