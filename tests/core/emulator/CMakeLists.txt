tilesmith_test(emulator
  SOURCES cases.cc faults_test.cc module_test.cc numbers_test.cc values_test.cc
  DEPS tilesmith_emulator)
