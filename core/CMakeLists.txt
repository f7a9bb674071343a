add_subdirectory(base)
add_subdirectory(expr)
add_subdirectory(platform)
