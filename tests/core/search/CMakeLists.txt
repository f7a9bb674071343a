tilesmith_test(search SOURCES search_test.cc DEPS tilesmith_search)
