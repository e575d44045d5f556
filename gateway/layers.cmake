berth_layer(gateway/routing USES base api kube informer)
berth_layer(gateway/auth USES base http api kube informer)
berth_layer(gateway/proxy USES base http api gateway/routing gateway/auth)
berth_layer(gateway USES base net http http/h1 api kube informer gateway/routing gateway/auth gateway/proxy)
