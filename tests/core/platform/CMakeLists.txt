tilesmith_test(platform SOURCES catalogue_test.cc DEPS tilesmith_platform)
