tilesmith_library(range
  SOURCES bound_code.cc bounds.cc box.cc evaluator.cc fallbacks.cc inequality.cc leaf_fit.cc proof.cc
          quality.cc range.cc ranged_kernel.cc recipe.cc sampler.cc table.cc tree_fitter.cc tune.cc
          variant_code.cc workspace.cc
  DEPS tilesmith_search)
