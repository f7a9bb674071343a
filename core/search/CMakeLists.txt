tilesmith_library(search
  SOURCES best_first.cc box_bounder.cc compiled_kernel.cc compiled_variant.cc diagnose.cc domain.cc
          lane_builder.cc lane_code.cc lane_formulas.cc plan_writer.cc problem.cc ranking.cc search.cc
          variant_kernel.cc
  DEPS tilesmith_space)
