tilesmith_library(graph
  SOURCES graph.cc legalize.cc legalizer.cc legalizer_casts.cc legalizer_division.cc
          legalizer_narrowing.cc legalizer_tiny_products.cc legalizer_top_k.cc node_context.cc
          read_move.cc read_node.cc read_product.cc read_sequence.cc scalar.cc
  DEPS tilesmith_space tilesmith_target)
