find_package(CLI11 CONFIG REQUIRED)

# What subcommands share. CLI11 is slow to compile, so only command_line.cc includes it.
tilesmith_library(cli
  SOURCES command_line.cc request_file.cc table.cc report.cc
  DEPS tilesmith_client CLI11::CLI11 absl::time)

add_executable(tilesmith main.cc commands.cc)
tilesmith_configure(tilesmith)
target_compile_definitions(tilesmith PRIVATE TILESMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilesmith PRIVATE tilesmith_cli tilesmith_replay)

# Parsing arguments and printing tables take no time, and optimising CLI11 takes long.
target_compile_options(tilesmith_cli PRIVATE -O0)
target_compile_options(tilesmith PRIVATE -O0)
