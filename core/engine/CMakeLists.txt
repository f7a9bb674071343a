tilesmith_library(engine
  SOURCES compile.cc engine.cc
  DEPS tilesmith_search tilesmith_cost Threads::Threads)
