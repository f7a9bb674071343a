tilesmith_test(legalize
  SOURCES legalize_test.cc
  DEPS tilesmith_graph tilesmith_operands)
