# The agent in a sandbox's pod. It is a program of its own, without the Kubernetes client and its libraries.
berth_layer(agent/system USES base)
berth_layer(agent/rpc USES base http api)
set(below base net http api agent/system agent/rpc)
berth_layer(agent/runs USES ${below})
berth_layer(agent/commands USES ${below})
berth_layer(agent/files USES ${below} LIBRARIES PkgConfig::zlib)
berth_layer(agent/ports USES ${below} http/h1)

berth_layer(agent USES ${below} http/h1 agent/runs agent/commands agent/files agent/ports)
berth_layer(agent/hook USES base http agent/system)

# Static, and so without sanitizers. agent/cmd/install.c holds a copy of it.
add_executable(berth-agent-launcher agent/launcher/launcher.c)
target_include_directories(berth-agent-launcher PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(berth-agent-launcher PRIVATE ${BERTH_WARNINGS})
set_target_properties(berth-agent-launcher PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_options(berth-agent-launcher PRIVATE -static -s LINKER:--gc-sections)
set_source_files_properties(agent/cmd/install.c PROPERTIES
  COMPILE_OPTIONS -Wa,-I${PROJECT_BINARY_DIR} OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/berth-agent-launcher)

file(GLOB agent_sources CONFIGURE_DEPENDS agent/cmd/*.c)
add_executable(berth-agent ${agent_sources})
berth_compile_strictly(berth-agent)
target_include_directories(berth-agent PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(berth-agent PRIVATE berth_agent berth_agent_hook)
add_dependencies(berth-agent berth-agent-launcher)
