# One static library per folder. A layer's include path holds links to itself and to the layers that it uses and
# nothing else, so any other include fails to compile.
function(berth_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c ${name}/*.h)
  add_library(berth_${name} STATIC ${sources})
  set_target_properties(berth_${name} PROPERTIES LINKER_LANGUAGE C)
  berth_compile_strictly(berth_${name})

  set(visible ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${visible})
  foreach(folder ${name} ${LAYER_USES})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${visible}/${folder} SYMBOLIC)
  endforeach()
  target_include_directories(berth_${name} PRIVATE ${visible})

  # A path through .. would get around the include path.
  add_custom_command(TARGET berth_${name} PRE_LINK VERBATIM
    COMMAND sh -c "! grep -rnE '^ *# *include *[\"<].*[.][.]/' \"$0\"" ${PROJECT_SOURCE_DIR}/${name})

  list(TRANSFORM LAYER_USES PREPEND berth_)
  target_link_libraries(berth_${name} PUBLIC ${LAYER_USES} ${LAYER_LIBRARIES})
endfunction()

function(berth_use_all_layers target)
  berth_compile_strictly(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE berth_controller berth_gateway)
endfunction()
