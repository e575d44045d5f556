# Berth for the one namespace that it runs in, with Roles only. The CRDs must exist.
#   kubectl apply --namespace NAMESPACE -k manifests/single-namespace
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
patches:
- target: {kind: ClusterRole}
  options: {allowKindChange: true}
  patch: |
    - {op: replace, path: /kind, value: Role}
- target: {kind: ClusterRoleBinding}
  options: {allowKindChange: true}
  patch: |
    - {op: replace, path: /kind, value: RoleBinding}
    - {op: replace, path: /roleRef/kind, value: Role}
- target: {kind: Deployment}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=$(POD_NAMESPACE)}
