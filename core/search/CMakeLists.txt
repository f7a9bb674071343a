tilesmith_library(search
  SOURCES compiled_kernel.cc compiled_variant.cc diagnose.cc domain.cc plan_writer.cc
          ranking.cc search.cc variant_kernel.cc
  DEPS tilesmith_space)
