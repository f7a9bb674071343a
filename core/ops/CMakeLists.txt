tilesmith_library(ops
  SOURCES divisors.cc matmul.cc matmul_shortlist.cc matmul_variant.cc pack_v2.cc pack_v2_data.cc
          pack_v2_splits.cc pack_v2_plans.cc
  DEPS tilesmith_search tilesmith_cost)
