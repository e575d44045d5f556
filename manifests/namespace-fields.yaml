# Tells kustomize where else a `namespace:` applies, here and in every kustomization that includes this one.
namespace:
- {kind: FlowSchema, path: spec/rules/subjects/serviceAccount/namespace}
