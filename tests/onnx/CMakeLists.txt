find_path(TILESMITH_ONNX_TESTDATA node/test_abs/model.onnx PATHS /usr/share/libonnx-testdata/data
          DOC "The data folder of ONNX 1.12's backend tests")

tilesmith_test(onnx_conformance SOURCES conformance_test.cc DEPS tilesmith_onnx)
target_compile_definitions(onnx_conformance_test PRIVATE ONNX_TESTDATA="${TILESMITH_ONNX_TESTDATA}")
tilesmith_python_test(onnx_command)
tilesmith_python_test(onnx_idioms)
