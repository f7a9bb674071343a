tilesmith_library(cost SOURCES machine.cc vector_cost.cc DEPS tilesmith_space)
