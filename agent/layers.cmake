# The agent in a sandbox's pod. It is a program of its own, without the Kubernetes client and its libraries.
berth_layer(agent/system USES base)
berth_layer(agent/rpc USES base http api)
set(below base net http api agent/system agent/rpc)
set(services "")
berth_layer(agent/runs USES ${below})
list(APPEND services agent/runs)

berth_layer(agent USES ${below} http/h1 ${services})

file(GLOB agent_sources CONFIGURE_DEPENDS agent/cmd/*.c)
add_executable(berth-agent ${agent_sources})
berth_compile_strictly(berth-agent)
target_include_directories(berth-agent PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(berth-agent PRIVATE berth_agent)
