# kubectl-berth. The first three layers are pure.
berth_layer(cli/text USES base)
berth_layer(cli/decide USES base api)
berth_layer(cli/token USES base api gateway/auth)
berth_layer(cli/session USES base api kube kube/config kube/transport kube/transport/curl cli/text)
berth_layer(cli/commands USES base api kube kube/config kube/exec cli/text cli/decide cli/token cli/session)

add_executable(kubectl-berth cli/cmd/main.c)
berth_compile_strictly(kubectl-berth)
target_compile_definitions(kubectl-berth PRIVATE BERTH_VERSION="${PROJECT_VERSION}")
target_include_directories(kubectl-berth PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kubectl-berth PRIVATE berth_cli_commands)
