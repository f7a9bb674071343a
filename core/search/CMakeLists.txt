tilesmith_library(search
  SOURCES compiled_kernel.cc compiled_variant.cc diagnose.cc domain.cc pair_code.cc ranking.cc search.cc
  DEPS tilesmith_space)
# pair_code.cc rounds by adding and subtracting, whatever flags an embedding project builds with.
target_compile_options(tilesmith_search PRIVATE -fno-fast-math)
