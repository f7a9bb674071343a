tilesmith_library(range
  SOURCES bounds.cc builder.cc inequality.cc model.cc proof.cc range.cc recipe.cc region.cc
          sampler.cc table.cc tune.cc
  DEPS tilesmith_search)
