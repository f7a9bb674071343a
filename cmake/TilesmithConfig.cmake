# Defines Tilesmith::client, Tilesmith::engine and Tilesmith::replay.
include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TilesmithTargets.cmake)
