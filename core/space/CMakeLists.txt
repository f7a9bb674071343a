tilesmith_library(space
  SOURCES fault.cc formulas.cc layout.cc occupancy.cc read_space.cc shortfall.cc tensor.cc
  DEPS tilesmith_expr tilesmith_platform)
