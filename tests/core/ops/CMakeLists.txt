tilesmith_test(ops
  SOURCES cube_test.cc matmul_test.cc pack_v2_test.cc
  DEPS tilesmith_engine tilesmith_replay)
