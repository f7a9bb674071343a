tilesmith_test(search SOURCES pair_code_test.cc search_test.cc DEPS tilesmith_search)
