tilesmith_test(deal SOURCES deal_test.cc DEPS tilesmith_explain)
tilesmith_python_test(explain)
