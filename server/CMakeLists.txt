# The threaded parts that need no gRPC stand apart, so that ThreadSanitizer can check them.
tilesmith_library(admission SOURCES admission.cc DEPS Threads::Threads)

find_package(CLI11 CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)

add_executable(tilesmithd address.cc flags.cc log.cc main.cc metrics.cc rpc.cc service.cc
                          tls.cc tls_files.cc)
tilesmith_configure(tilesmithd)
target_compile_definitions(tilesmithd PRIVATE TILESMITH_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilesmithd PRIVATE
  tilesmith_admission tilesmith_client gRPC::grpc++_reflection absl::time
  CLI11::CLI11 OpenSSL::SSL prometheus-cpp::pull)
# Current gRPC deprecates the only way that Debian's has to reload certificates.
target_compile_options(tilesmithd PRIVATE -Wno-error=deprecated-declarations)
# It runs once, and optimising CLI11 takes long.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)

# gRPC serves health by itself, but reflection describes only the protos that are linked in.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto)
if(GRPC_PROTO_DIR)
  set(health ${CMAKE_CURRENT_BINARY_DIR}/grpc/health/v1/health.pb)
  add_custom_command(
    OUTPUT ${health}.cc ${health}.h
    COMMAND protobuf::protoc -I${GRPC_PROTO_DIR} --cpp_out=. grpc/health/v1/health.proto
    DEPENDS ${GRPC_PROTO_DIR}/grpc/health/v1/health.proto)
  # Nothing refers to it, so the linker would drop it from a static library.
  add_library(tilesmith_health OBJECT ${health}.cc)
  target_compile_features(tilesmith_health PRIVATE cxx_std_20)
  target_include_directories(tilesmith_health PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(tilesmith_health PRIVATE protobuf::libprotobuf)
  set_target_properties(tilesmith_health PROPERTIES UNITY_BUILD OFF COMPILE_WARNING_AS_ERROR OFF)
  target_link_libraries(tilesmithd PRIVATE tilesmith_health)
else()
  message(WARNING "Reflection will not describe the health service. Install grpc-proto, or set "
                  "GRPC_PROTO_DIR to a checkout of it.")
endif()
