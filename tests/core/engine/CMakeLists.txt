tilesmith_test(engine SOURCES bounded_work_test.cc engine_test.cc space_test.cc DEPS tilesmith_engine)
