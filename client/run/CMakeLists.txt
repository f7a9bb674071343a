tilesmith_library(run SOURCES runner.cc DEPS tilesmith_emulator tilesmith_replay)

tilesmith_library(run_command SOURCES command.cc emulate_command.cc DEPS tilesmith_cli tilesmith_run)
target_compile_options(tilesmith_run_command PRIVATE -O0)
target_link_libraries(tilesmith PRIVATE tilesmith_run_command)
