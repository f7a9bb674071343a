# tilesmith_embed(TARGET OUTPUT FILE...) builds text files into TARGET. It generates OUTPUT, which
# holds `{"name", "text"},` for each file, named without its folder. Include it in an initializer:
#
#   constexpr auto kFiles = std::to_array<std::pair<std::string_view, std::string_view>>({
#   #include "OUTPUT"
#   });
function(tilesmith_embed target output)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  set(files "")
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file)
    list(APPEND files ${file})
  endforeach()
  add_custom_command(
    OUTPUT ${folder}/${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${folder}/${output} "-DFILES=${files}"
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${folder}/${output})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(file IN LISTS FILES)
    cmake_path(GET file FILENAME name)
    file(READ ${file} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "${entries}")
endif()
