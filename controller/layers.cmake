berth_layer(controller RECURSE USES base kube kube/exec kube/election informer api LIBRARIES llhttp)

set_source_files_properties(controller/handler/wrapper.c PROPERTIES
  COMPILE_OPTIONS -Wa,-I${PROJECT_SOURCE_DIR} OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/controller/handler/wrapper.sh)
