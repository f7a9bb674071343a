tilesmith_test(schedule
  SOURCES cases_test.cc graphs_test.cc options_test.cc plans.cc
  DEPS tilesmith_engine tilesmith_replay)
target_compile_definitions(schedule_test PRIVATE TILESMITH_CXX="${CMAKE_CXX_COMPILER}")
