tilesmith_library(search
  SOURCES compiled_kernel.cc compiled_variant.cc diagnose.cc domain.cc ranking.cc search.cc
  DEPS tilesmith_space)
