tilesmith_test(kernels
  SOURCES emulate.cc generate_test.cc kernels_test.cc
  DEPS tilesmith_random_graph tilesmith_run tilesmith_test_plans)
