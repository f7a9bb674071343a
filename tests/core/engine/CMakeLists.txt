tilesmith_test(engine SOURCES engine_test.cc space_test.cc DEPS tilesmith_engine)
