tilesmith_library(schedule
  SOURCES attention_blocks.cc block_product.cc calls.cc cube_tiling.cc fold_operand.cc fuse.cc
          fuse_product.cc graph_space.cc in_place.cc index.cc layout.cc lower.cc lower_attention.cc
          lower_product.cc nest.cc partition.cc piece_calls.cc policies.cc product_blocks.cc
          product_walk.cc product_work.cc refine.cc refusals.cc roofline.cc softmax.cc split.cc split_product.cc
          store_modes.cc survey.cc tile_builder.cc tiling.cc transfers.cc variants.cc
  DEPS tilesmith_graph tilesmith_search tilesmith_cost)
