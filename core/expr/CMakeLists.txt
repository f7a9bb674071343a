tilesmith_library(expr
  SOURCES expr.cc flat.cc interval.cc polynomial.cc simplify.cc text.cc
  DEPS tilesmith_base)
