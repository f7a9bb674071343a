tilesmith_library(client
  SOURCES client.cc files.cc
  DEPS tilesmith_engine tilesmith_grpc OpenSSL::Crypto)
add_library(Tilesmith::client ALIAS tilesmith_client)
add_library(Tilesmith::engine ALIAS tilesmith_engine)
add_library(Tilesmith::replay ALIAS tilesmith_replay)

if(TILESMITH_BUILD_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(explain)
  add_subdirectory(model)
  add_subdirectory(onnx)
  add_subdirectory(run)
endif()
