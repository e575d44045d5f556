# One static library per folder; a subfolder is a layer of its own. A layer's include path holds links to its own
# headers and to those of the layers that it USES, and nothing else, so any other include fails to compile.
file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/layers)

function(berth_layer folder)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  string(REPLACE "/" "_" name ${folder})
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c ${PROJECT_SOURCE_DIR}/${folder}/*.h)
  add_library(berth_${name} STATIC ${files})
  set_target_properties(berth_${name} PROPERTIES LINKER_LANGUAGE C)
  set_property(GLOBAL APPEND PROPERTY BERTH_LAYERS berth_${name})
  berth_compile_strictly(berth_${name})

  set(headers ${files})
  list(FILTER headers INCLUDE REGEX "[.]h$")
  foreach(header ${headers})
    cmake_path(RELATIVE_PATH header BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE link)
    cmake_path(GET link PARENT_PATH parent)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/layers/${name}/${parent})
    file(CREATE_LINK ${header} ${PROJECT_BINARY_DIR}/layers/${name}/${link} SYMBOLIC)
  endforeach()

  target_include_directories(berth_${name} PRIVATE ${PROJECT_BINARY_DIR}/layers/${name})
  target_link_libraries(berth_${name} PUBLIC ${LAYER_LIBRARIES})
  foreach(used ${LAYER_USES})
    string(REPLACE "/" "_" used ${used})
    # So layers are declared from the bottom up, and none can use one that uses it.
    if(NOT TARGET berth_${used})
      message(FATAL_ERROR "${folder} uses ${used}, which must be declared before it")
    endif()
    target_include_directories(berth_${name} PRIVATE ${PROJECT_BINARY_DIR}/layers/${used})
    target_link_libraries(berth_${name} PUBLIC berth_${used})
  endforeach()

  # A path through .. would get around the include path.
  add_custom_command(TARGET berth_${name} PRE_LINK VERBATIM
    COMMAND sh -c "! grep -nE '^ *# *include *[\"<].*[.][.]/' \"$@\"" grep ${files})
endfunction()

function(berth_use_all_layers target)
  get_property(layers GLOBAL PROPERTY BERTH_LAYERS)
  list(REVERSE layers)
  berth_compile_strictly(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${layers})
endfunction()
