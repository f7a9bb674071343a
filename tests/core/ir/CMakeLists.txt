tilesmith_test(ir SOURCES ir_test.cc DEPS tilesmith_test_plans)
