berth_layer(gateway/routing USES base api kube informer)
berth_layer(gateway/auth USES base http api kube informer)
# Only cmd/ uses this one.
berth_layer(gateway/auth/curl USES base kube/transport/curl gateway/auth LIBRARIES PkgConfig::curl)
berth_layer(gateway/proxy USES base http api gateway/routing gateway/auth)
berth_layer(gateway/sandbox USES base http api kube informer gateway/routing gateway/auth gateway/proxy)
berth_layer(gateway USES base net http http/h1 http/h2 http/mixed api kube informer gateway/routing gateway/auth gateway/proxy
  gateway/sandbox)
