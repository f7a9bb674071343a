tilesmith_library(ir
  SOURCES allocate.cc expr_writer.cc lifetimes.cc limits.cc print.cc program.cc select.cc serialize.cc spill.cc
          symbols.cc synchronise.cc synchronise_cube.cc vector_barriers.cc verify.cc
  DEPS tilesmith_space tilesmith_target)
