tilesmith_library(device SOURCES call_text.cc device_library.cc DEPS tilesmith_target)
file(GLOB device_files CONFIGURE_DEPENDS device/*.h)
tilesmith_embed(tilesmith_device device_files.inc ${device_files})

tilesmith_library(codegen
  SOURCES cube_text.cc kernel_body.cc kernel_comments.cc kernel_file.cc wrap_lines.cc
  DEPS tilesmith_device tilesmith_ir)

tilesmith_library(tiling_function SOURCES c_formulas.cc tiling_function.cc variant_functions.cc
                  DEPS tilesmith_range)
tilesmith_embed(tilesmith_tiling_function bounded_search.inc ../range/bounded_search.h)
