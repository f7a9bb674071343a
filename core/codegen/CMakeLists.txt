tilesmith_library(device SOURCES call_text.cc device_library.cc DEPS tilesmith_target)
file(GLOB device_files CONFIGURE_DEPENDS device/*.h)
tilesmith_embed(tilesmith_device device_files.inc ${device_files})

tilesmith_library(plan_call
  SOURCES autofuse_calls.cc library_calls.cc plan_call.cc
  DEPS tilesmith_device tilesmith_graph)

include(generator.cmake OPTIONAL)

tilesmith_library(tiling_function SOURCES c_formulas.cc tiling_function.cc DEPS tilesmith_range)
