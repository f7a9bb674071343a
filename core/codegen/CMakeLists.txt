tilesmith_library(device SOURCES call_text.cc DEPS tilesmith_target)
