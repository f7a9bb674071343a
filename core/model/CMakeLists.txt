tilesmith_library(model
  SOURCES attention.cc composites.cc copy_views.cc dataflow.cc fusion.cc group_order.cc kernel_writer.cc layout.cc
          model.cc order_nodes.cc plan_model.cc pricer.cc read_model.cc shared_sizes.cc term.cc windows.cc
  DEPS tilesmith_graph)
