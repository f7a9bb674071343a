tilesmith_library(graph
  SOURCES graph.cc legalize.cc read_node.cc scalar.cc scratch.cc
  DEPS tilesmith_space tilesmith_target)
