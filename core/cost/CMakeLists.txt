tilesmith_library(cost SOURCES machine.cc DEPS tilesmith_space)
