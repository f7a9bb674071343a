add_subdirectory(base)
add_subdirectory(expr)
add_subdirectory(platform)
add_subdirectory(target)
add_subdirectory(replay)
add_subdirectory(space)
add_subdirectory(search)
add_subdirectory(cost)
add_subdirectory(graph)
add_subdirectory(codegen)
add_subdirectory(schedule)
add_subdirectory(ops)
add_subdirectory(engine)

# These interpret flat code. On some processors and hypervisors, the indirect jump of a switch by
# table takes nearly half of a search's time.
target_compile_options(tilesmith_expr PRIVATE -fno-jump-tables)
target_compile_options(tilesmith_search PRIVATE -fno-jump-tables)
