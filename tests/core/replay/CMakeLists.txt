tilesmith_test(replay
  SOURCES check_test.cc kernels_test.cc matmul_test.cc program_test.cc property_test.cc random_graph.cc reference_test.cc
  DEPS tilesmith_replay tilesmith_engine)
