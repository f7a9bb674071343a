tilesmith_library(codegen SOURCES kernel_body.cc kernel_file.cc DEPS tilesmith_device tilesmith_ir)
