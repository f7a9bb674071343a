tilesmith_library(model_report
  SOURCES command.cc files.cc page.cc replay_model.cc summary.cc
  DEPS tilesmith_explain tilesmith_replay)
# Laying out one report takes no time.
target_compile_options(tilesmith_model_report PRIVATE -O0)
target_link_libraries(tilesmith PRIVATE tilesmith_model_report)
