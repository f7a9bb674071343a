add_library(tilesmith_random_graph STATIC
  random_arithmetic.cc random_graph.cc random_moves.cc random_products.cc shrink.cc)
tilesmith_configure(tilesmith_random_graph)
target_compile_options(tilesmith_random_graph PRIVATE -O0)
target_link_libraries(tilesmith_random_graph PUBLIC tilesmith_base)

add_library(tilesmith_test_device_library STATIC device_library.cc)
tilesmith_configure(tilesmith_test_device_library)
target_link_libraries(tilesmith_test_device_library PUBLIC tilesmith_replay tilesmith_target)

tilesmith_test(replay
  SOURCES assemble.cc calls_test.cc check_test.cc cube_test.cc independence_test.cc
          kernels_test.cc matmul_test.cc memory_test.cc minimal_sync_test.cc mixed_test.cc
          products_test.cc program_test.cc property_test.cc ranges_test.cc reference_test.cc sync_test.cc
  DEPS tilesmith_engine tilesmith_random_graph tilesmith_test_device_library)
