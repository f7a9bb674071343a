add_library(tilesmith_compiled_function STATIC compiled_function.cc)
tilesmith_configure(tilesmith_compiled_function)
target_link_libraries(tilesmith_compiled_function PUBLIC tilesmith_test_support)
target_compile_definitions(tilesmith_compiled_function PRIVATE TILESMITH_CXX="${CMAKE_CXX_COMPILER}")

tilesmith_test(range SOURCES bounds_test.cc bounded_search_test.cc range_test.cc tiling_function_test.cc
               DEPS tilesmith_compiled_function tilesmith_engine tilesmith_random_graph)

add_executable(launch_on_emulator ${PROJECT_SOURCE_DIR}/examples/tiling_function/launch_on_emulator.cc)
tilesmith_configure(launch_on_emulator)
target_link_libraries(launch_on_emulator PRIVATE tilesmith_emulator tilesmith_engine)
add_test(NAME launch_on_emulator COMMAND launch_on_emulator)
