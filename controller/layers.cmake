set(below base http kube informer api)
berth_layer(controller/runtime USES ${below})
list(APPEND below controller/runtime)
berth_layer(controller/handler USES ${below} kube/exec)
list(APPEND below controller/handler)
berth_layer(controller/fleet USES ${below})
list(APPEND below controller/fleet)
berth_layer(controller/pool USES ${below})
berth_layer(controller/volume USES ${below} controller/pool)
berth_layer(controller/resource USES ${below} controller/volume)
berth_layer(controller/task USES ${below} controller/resource)
berth_layer(controller/cycle USES ${below} controller/resource)
berth_layer(controller USES ${below} net http/h1 kube/election controller/pool controller/volume controller/resource
  controller/task controller/cycle)

set_source_files_properties(controller/handler/wrapper.c PROPERTIES
  COMPILE_OPTIONS -Wa,-I${PROJECT_SOURCE_DIR} OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/controller/handler/wrapper.sh)
