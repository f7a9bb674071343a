find_package(ONNX CONFIG REQUIRED)
# Debian's release has no namespace for its targets.
if(NOT TARGET ONNX::onnx)
  add_library(ONNX::onnx ALIAS onnx)
endif()

tilesmith_library(onnx
  SOURCES check.cc command.cc compare.cc expand_attention.cc expand_einsum.cc expand_indexing.cc
          expand_math.cc expand_products.cc expand_quantisation.cc expand_recurrent.cc
          expand_resize.cc expand_sequences.cc expand_shapes.cc fold.cc import.cc infer.cc inputs.cc
          model_file.cc rounding.cc site.cc term.cc translation.cc
  DEPS tilesmith_model_report ONNX::onnx)
# The time goes to planning and replay, which are optimised.
target_compile_options(tilesmith_onnx PRIVATE -O0)
target_link_libraries(tilesmith PRIVATE tilesmith_onnx)
