tilesmith_library(platform
  SOURCES built_in.cc catalogue.cc chip.cc platform_file.cc spec.cc
  DEPS tilesmith_base PkgConfig::inih)
