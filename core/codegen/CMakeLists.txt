tilesmith_library(device SOURCES call_text.cc device_library.cc DEPS tilesmith_target)
file(GLOB device_files CONFIGURE_DEPENDS device/*.h)
tilesmith_embed(tilesmith_device device_files.inc ${device_files})

include(generator.cmake OPTIONAL)
