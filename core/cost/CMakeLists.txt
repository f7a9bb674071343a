tilesmith_library(cost SOURCES cube.cc cube_nest.cc machine.cc price.cc vector_cost.cc DEPS tilesmith_ir)
