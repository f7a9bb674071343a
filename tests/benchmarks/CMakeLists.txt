add_library(tilesmith_baseline STATIC greedy_baseline.cc sized_space.cc workloads.cc)
tilesmith_configure(tilesmith_baseline)
target_link_libraries(tilesmith_baseline PUBLIC tilesmith_engine tilesmith_test_support)

add_library(tilesmith_layout_kernels STATIC graph_writer.cc layout_kernels.cc)
tilesmith_configure(tilesmith_layout_kernels)
target_link_libraries(tilesmith_layout_kernels PUBLIC tilesmith_replay tilesmith_test_support)

tilesmith_test(baseline SOURCES baseline_test.cc DEPS tilesmith_baseline)

add_executable(tilesmith_bench
  annealed_matmul.cc bounded_work.cc cube_plans.cc
  heap_meter.cc in_process.cc layout_plans.cc main.cc models.cc
  quality.cc random_kernels.cc report.cc round_trips.cc tiling_functions.cc)
tilesmith_configure(tilesmith_bench)
target_link_libraries(tilesmith_bench PRIVATE
  tilesmith_baseline tilesmith_compiled_function tilesmith_grpc tilesmith_layout_kernels
  tilesmith_test_daemon tilesmith_test_models tilesmith_test_plans absl::flags absl::flags_parse)
# GCC takes its operator delete for a mismatch wherever it can inline it.
set_source_files_properties(heap_meter.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
