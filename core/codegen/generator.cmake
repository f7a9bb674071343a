tilesmith_library(codegen SOURCES cube_text.cc kernel_body.cc kernel_file.cc DEPS tilesmith_device tilesmith_ir)
