tilesmith_library(plan_call
  SOURCES autofuse_rules.cc device_library_calls.cc plan_call.cc
  DEPS tilesmith_device tilesmith_graph)
