tilesmith_library(engine
  SOURCES compile.cc engine.cc
  DEPS tilesmith_schedule Threads::Threads)
