berth_layer(gateway USES base kube informer api LIBRARIES llhttp)
