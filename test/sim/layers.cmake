berth_layer(test/sim/api USES base)
berth_layer(test/sim/crds USES base kube/config test/sim/api)
