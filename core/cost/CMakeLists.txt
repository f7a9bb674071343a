tilesmith_library(cost SOURCES cube.cc machine.cc vector_cost.cc DEPS tilesmith_space tilesmith_target)
