tilesmith_library(schedule
  SOURCES allocate.cc broadcast.cc emit.cc fuse.cc index.cc nest.cc partition.cc plan_call.cc price.cc program.cc
          refine.cc roofline.cc rules.cc step_builder.cc tiling.cc variants.cc
  DEPS tilesmith_graph tilesmith_search tilesmith_cost)
