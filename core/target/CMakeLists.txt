tilesmith_library(target
  SOURCES call.cc
          casts.cc
          elementwise.cc
          elementwise_compare.cc
          elementwise_integers.cc
          elementwise_math.cc
          elementwise_recipe.cc
          elementwise_strided.cc
          gathers.cc
          instructions.cc
          moves.cc
          op_table.cc
          rankings.cc
          reductions.cc
          scans.cc
          tally.cc
          target.cc
  DEPS tilesmith_expr tilesmith_platform)
# GCC takes the spare room of an InlinedVector that is moved for a read of uninitialised memory.
target_compile_options(tilesmith_target PUBLIC $<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>>)
