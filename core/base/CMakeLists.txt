tilesmith_library(base
  SOURCES dtype.cc error.cc names.cc work.cc
  DEPS tilesmith_proto absl::status absl::statusor absl::strings absl::str_format absl::span
       absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::hash)
