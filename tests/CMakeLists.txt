find_package(GTest CONFIG REQUIRED)

add_library(tilesmith_test_support STATIC support/data.cc support/heavy_requests.cc)
tilesmith_configure(tilesmith_test_support)
target_link_libraries(tilesmith_test_support PUBLIC tilesmith_base GTest::gmock)
target_compile_definitions(tilesmith_test_support PRIVATE TILESMITH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# tilesmith_test(NAME SOURCES ... DEPS ...) defines the GoogleTest program and CTest test NAME_test.
function(tilesmith_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  tilesmith_configure(${name}_test)
  # Test bodies are quick to run and slow to optimise.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPS} tilesmith_test_support GTest::gmock_main)
  add_test(NAME ${name}_test COMMAND ${name}_test --gtest_brief=1)
endfunction()

# The first python3 on PATH may not be the one that the system's packages are for.
function(tilesmith_has_grpc result python)
  execute_process(COMMAND ${python} -c "import grpc, google.protobuf" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(TILESMITH_PYTHON python3 VALIDATOR tilesmith_has_grpc)

# tilesmith_python_test(NAME) defines the CTest test NAME_test from NAME_test.py, which can import
# the Python client and tests/server/harness.py.
function(tilesmith_python_test name)
  add_test(NAME ${name}_test COMMAND ${TILESMITH_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set(environment
    TILESMITH_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/client/python:${PROJECT_SOURCE_DIR}/tests/server)
  set_tests_properties(${name}_test PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt core/*/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
