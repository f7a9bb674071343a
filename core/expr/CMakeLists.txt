tilesmith_library(expr SOURCES expr.cc flat.cc interval.cc simplify.cc text.cc DEPS tilesmith_base)
