tilesmith_test(cost SOURCES vector_cost_test.cc DEPS tilesmith_cost tilesmith_graph)
