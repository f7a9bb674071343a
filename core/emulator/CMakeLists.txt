tilesmith_library(emulator
  SOURCES cast.cc clock.cc compiler.cc copies.cc core.cc cross_core.cc cube_loads.cc device.cc
          elementwise.cc emulator.cc events.cc fixpipe.cc fractal_moves.cc instructions.cc lanes.cc
          math.cc memory.cc mmad.cc rearrange.cc reduce.cc scalar_unit.cc scheduler.cc select.cc
          sort.cc tpipe.cc translate.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format absl::cleanup
       absl::flat_hash_map ${CMAKE_DL_LIBS})

file(GLOB headers CONFIGURE_DEPENDS include/*.h)
tilesmith_embed(tilesmith_emulator emulator_headers.inc ${headers})
