tilesmith_library(engine
  SOURCES compile.cc engine.cc request.cc spare_threads.cc
  DEPS tilesmith_ops tilesmith_schedule Threads::Threads)
