# The replayer is evidence only while it shares no arithmetic with the planner: link nothing more.
# It takes the parser from tilesmith_expr, and the sizes of memories from tilesmith_platform.
tilesmith_library(replay
  SOURCES accuracy.cc attention.cc call_rules.cc calls.cc check.cc core_flags.cc coverage.cc
          cube_machine.cc cube_rules.cc device_memory.cc formula.cc graph.cc history.cc inputs.cc
          interval.cc launch.cc machine.cc matmul.cc matmul_rules.cc matmul_walk.cc
          meaning.cc model.cc number.cc operands.cc pack_v2.cc pipes.cc poison.cc products.cc
          program.cc ranges.cc reductions.cc reference.cc roles.cc shapes.cc signature.cc space.cc
          steps.cc transfer_rules.cc verify.cc views.cc walk.cc
  DEPS tilesmith_base tilesmith_expr tilesmith_platform)
# GCC takes the spare room of an InlinedVector that is moved for a read of uninitialised memory.
target_compile_options(tilesmith_replay PUBLIC $<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>>)
