option(TILESMITH_FUZZ "Link the libFuzzer programs; see the fuzz preset" OFF)

add_library(tilesmith_fuzz_checks STATIC checks.cc mutator.cc)
tilesmith_configure(tilesmith_fuzz_checks)
target_compile_options(tilesmith_fuzz_checks PRIVATE -O0)
target_link_libraries(tilesmith_fuzz_checks PUBLIC
  tilesmith_engine tilesmith_test_device_library tilesmith_test_models tilesmith_test_support)

tilesmith_test(fuzz SOURCES fuzz_test.cc DEPS tilesmith_fuzz_checks)

foreach(fuzzer expression_fuzzer tile_fuzzer)
  if(TILESMITH_FUZZ)
    add_executable(${fuzzer} ${fuzzer}.cc)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  else()
    # Never built, but linted.
    add_library(${fuzzer} OBJECT EXCLUDE_FROM_ALL ${fuzzer}.cc)
  endif()
  tilesmith_configure(${fuzzer})
  target_link_libraries(${fuzzer} PRIVATE tilesmith_fuzz_checks)
endforeach()
