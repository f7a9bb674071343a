tilesmith_library(engine
  SOURCES compile.cc engine.cc
  DEPS tilesmith_ops tilesmith_schedule Threads::Threads)
