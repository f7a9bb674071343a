tilesmith_library(expr SOURCES expr.cc text.cc DEPS tilesmith_base)
