tilesmith_test(cost SOURCES timings_test.cc vector_cost_test.cc DEPS tilesmith_engine)
