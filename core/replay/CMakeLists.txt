# The replayer is evidence only while it shares no arithmetic with the planner: link nothing more.
tilesmith_library(replay
  SOURCES accuracy.cc check.cc coverage.cc formula.cc graph.cc inputs.cc interval.cc launch.cc
          library.cc machine.cc matmul.cc matmul_rules.cc matmul_walk.cc meaning.cc model.cc number.cc pack_v2.cc
          program.cc ranges.cc reductions.cc reference.cc rules.cc shapes.cc space.cc verify.cc
          walk.cc
  DEPS tilesmith_base tilesmith_expr tilesmith_platform tilesmith_target)
