tilesmith_library(explain
  SOURCES command.cc distribution.cc explanation.cc html.cc remedies.cc terminal.cc
  DEPS tilesmith_cli)
# Laying out one page takes no time.
target_compile_options(tilesmith_explain PRIVATE -O0)
target_link_libraries(tilesmith PRIVATE tilesmith_explain)
