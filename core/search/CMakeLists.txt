tilesmith_library(search
  SOURCES compiled_kernel.cc compiled_variant.cc diagnose.cc domain.cc pair_code.cc ranking.cc search.cc
  DEPS tilesmith_space)
