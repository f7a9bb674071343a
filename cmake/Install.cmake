include(CMakePackageConfigHelpers)

# The public libraries, and the static libraries of ours that they link.
set(pending tilesmith_client tilesmith_replay)
set(libraries "")
while(NOT pending STREQUAL "")
  list(POP_FRONT pending library)
  if(library MATCHES "^tilesmith_(.+)" AND NOT library IN_LIST libraries)
    set_target_properties(${library} PROPERTIES EXPORT_NAME ${CMAKE_MATCH_1})
    list(APPEND libraries ${library})
    get_target_property(links ${library} LINK_LIBRARIES)
    list(APPEND pending ${links})
  endif()
endwhile()

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/tilesmith)
install(TARGETS ${libraries} EXPORT Tilesmith
        INCLUDES DESTINATION ${headers} ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES client/client.h DESTINATION ${headers}/client)
install(DIRECTORY core DESTINATION ${headers} FILES_MATCHING PATTERN *.h)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/tilesmith/v1 DESTINATION ${headers}
        FILES_MATCHING PATTERN *.h)
install(DIRECTORY proto/tilesmith/v1 DESTINATION ${headers})
if(TILESMITH_BUILD_PROGRAMS)
  set_target_properties(tilesmithd tilesmith PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tilesmithd tilesmith)
endif()

set(config ${CMAKE_INSTALL_LIBDIR}/cmake/Tilesmith)
install(EXPORT Tilesmith NAMESPACE Tilesmith:: FILE TilesmithTargets.cmake DESTINATION ${config})
write_basic_package_version_file(TilesmithConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/TilesmithConfig.cmake cmake/Dependencies.cmake
              ${PROJECT_BINARY_DIR}/TilesmithConfigVersion.cmake DESTINATION ${config})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME tilesmith)
set(CPACK_PACKAGE_CONTACT "The Tilesmith project")
set(CPACK_PACKAGE_DESCRIPTION "The daemon, its command line, the protos and the C++ libraries.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# `tilesmith run` compiles kernels.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ | c++-compiler")
# What find_package(Tilesmith) needs.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc, libinih-dev, pkg-config")
include(CPack)
