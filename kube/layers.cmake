berth_layer(kube USES base LIBRARIES PkgConfig::curl PkgConfig::yaml)
