tilesmith_library(schedule
  SOURCES calls.cc fuse.cc in_place.cc index.cc layout.cc lower.cc nest.cc partition.cc policies.cc
          refine.cc roofline.cc split.cc tile_builder.cc tiling.cc transfers.cc variants.cc
  DEPS tilesmith_graph tilesmith_search tilesmith_cost)
