berth_layer(kube/transport USES base)

# Below the transport interface. A program hands these to the roles, which never include them.
berth_layer(kube/config USES base LIBRARIES PkgConfig::curl PkgConfig::yaml)
berth_layer(kube/auth USES base kube/config)
berth_layer(kube/transport/curl USES base kube/config kube/auth kube/transport LIBRARIES PkgConfig::curl PkgConfig::websockets)

# Above it. These never touch the kernel.
berth_layer(kube USES base kube/transport)
berth_layer(kube/exec USES base kube kube/transport)
berth_layer(kube/election USES base kube)
