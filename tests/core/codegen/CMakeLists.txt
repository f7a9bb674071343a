add_library(tilesmith_call_runner STATIC call_runner.cc)
tilesmith_configure(tilesmith_call_runner)
target_link_libraries(tilesmith_call_runner PUBLIC tilesmith_device tilesmith_emulator)

tilesmith_test(moves
  SOURCES device_library_test.cc drawn_call.cc moves_test.cc reductions_test.cc
  DEPS tilesmith_call_runner tilesmith_replay)

add_library(tilesmith_operands STATIC operands.cc)
tilesmith_configure(tilesmith_operands)
target_link_libraries(tilesmith_operands PUBLIC tilesmith_call_runner tilesmith_test_device_library)

tilesmith_test(elementwise
  SOURCES elementwise_test.cc
  DEPS tilesmith_operands)

tilesmith_test(plan_call SOURCES plan_call_test.cc DEPS tilesmith_plan_call tilesmith_emulator)
