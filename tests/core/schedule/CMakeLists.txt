add_library(tilesmith_test_plans STATIC plans.cc)
tilesmith_configure(tilesmith_test_plans)
target_compile_options(tilesmith_test_plans PRIVATE -O0)
target_link_libraries(tilesmith_test_plans PUBLIC
  tilesmith_engine tilesmith_test_device_library tilesmith_test_support)

tilesmith_test(schedule
  SOURCES cases_test.cc chip_traps_test.cc fusion_test.cc graphs_test.cc options_test.cc serving_test.cc
  DEPS tilesmith_layout_kernels tilesmith_random_graph tilesmith_test_plans)
target_compile_definitions(schedule_test PRIVATE TILESMITH_CXX="${CMAKE_CXX_COMPILER}")

tilesmith_test(cube SOURCES cube_prices_test.cc cube_test.cc DEPS tilesmith_test_plans)
