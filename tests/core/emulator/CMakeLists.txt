tilesmith_test(emulator
  SOURCES cases.cc cube_cases.cc cube_test.cc faults_test.cc mixed_test.cc module_test.cc
          numbers_test.cc products_test.cc values_test.cc
  DEPS tilesmith_emulator)
