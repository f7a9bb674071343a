tilesmith_library(engine
  SOURCES batch.cc compile.cc engine.cc generate.cc kernel_store.cc memory_gate.cc model_planning.cc
          request.cc solver.cc spare_threads.cc
  DEPS tilesmith_codegen tilesmith_model tilesmith_ops tilesmith_plan_call tilesmith_schedule
       tilesmith_tiling_function Threads::Threads)
