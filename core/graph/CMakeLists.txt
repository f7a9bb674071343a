tilesmith_library(graph
  SOURCES graph.cc legalize.cc op_table.cc read_node.cc scalar.cc scratch.cc
  DEPS tilesmith_space)
# GCC takes the spare room of an InlinedVector that is moved for a read of uninitialised memory.
target_compile_options(tilesmith_graph PUBLIC $<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>>)
