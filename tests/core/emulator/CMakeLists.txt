tilesmith_test(emulator SOURCES module_test.cc DEPS tilesmith_emulator)
