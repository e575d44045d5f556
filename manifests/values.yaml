# An empty value leaves what base/ says.

# The image that `hack/image --tag IMAGE --push` made.
image: ""
imagePullSecrets: []

# Serve only the release's namespace, with Roles and nothing cluster-wide but the CRDs.
singleNamespace: false

controller:
  replicas: 2
  # Further flags, such as --log-format=json.
  args: []
  resources: {}
  # Merged into the pod template: annotations, a nodeSelector, tolerations and so on.
  template: {}

gateway:
  replicas: 2
  # Further flags, such as --domain=apps.example.com.
  args: []
  resources: {}
  template: {}
  # Merged into the Service: {spec: {type: LoadBalancer}}, for one.
  service: {}
