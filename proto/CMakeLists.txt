set(generated ${CMAKE_CURRENT_BINARY_DIR})
set(stems error kernel plan platform program tiling_service)
list(TRANSFORM stems PREPEND tilesmith/v1/)
list(TRANSFORM stems APPEND .proto OUTPUT_VARIABLE protos)
list(TRANSFORM stems PREPEND ${generated}/)
list(TRANSFORM stems APPEND .pb.cc OUTPUT_VARIABLE message_sources)
list(TRANSFORM stems APPEND .pb.h OUTPUT_VARIABLE message_headers)
set(service ${generated}/tilesmith/v1/tiling_service.grpc.pb)

# Only by way of a descriptor set does generated code keep the fields' JSON names. Without them,
# grpcurl prints tiling_key for tilingKey.
add_custom_command(
  OUTPUT ${message_sources} ${message_headers} ${service}.cc ${service}.h
  COMMAND protobuf::protoc -I. --include_imports --include_source_info
          --descriptor_set_out=${generated}/api.binpb ${protos}
  COMMAND protobuf::protoc --descriptor_set_in=${generated}/api.binpb --cpp_out=${generated} ${protos}
  COMMAND protobuf::protoc -I. --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> tilesmith/v1/tiling_service.proto
  DEPENDS ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# The messages stand apart from the stubs so that core/ links no gRPC.
add_library(tilesmith_proto STATIC ${message_sources})
target_compile_features(tilesmith_proto PUBLIC cxx_std_20)
target_include_directories(tilesmith_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(tilesmith_proto PUBLIC protobuf::libprotobuf)

add_library(tilesmith_grpc STATIC ${service}.cc)
target_link_libraries(tilesmith_grpc PUBLIC tilesmith_proto gRPC::grpc++)

set_target_properties(tilesmith_proto tilesmith_grpc PROPERTIES UNITY_BUILD OFF COMPILE_WARNING_AS_ERROR OFF)
