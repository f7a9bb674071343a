tilesmith_test(search SOURCES lane_code_test.cc search_test.cc DEPS tilesmith_search)
