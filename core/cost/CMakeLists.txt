tilesmith_library(cost SOURCES cube.cc machine.cc price.cc vector_cost.cc DEPS tilesmith_ir)
