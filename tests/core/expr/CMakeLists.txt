tilesmith_test(expr SOURCES expr_test.cc DEPS tilesmith_expr)
