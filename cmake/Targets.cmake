set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_EXTENSIONS OFF)

function(tilesmith_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  # Designated initializers leave members at their defaults on purpose.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                           -fno-semantic-interposition)
endfunction()

# tilesmith_library(NAME SOURCES ... DEPS ...) defines the static library tilesmith_NAME.
function(tilesmith_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_library(tilesmith_${name} STATIC ${ARG_SOURCES})
  tilesmith_configure(tilesmith_${name})
  target_link_libraries(tilesmith_${name} PUBLIC ${ARG_DEPS})
endfunction()
