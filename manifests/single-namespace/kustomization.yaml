# Berth for the one namespace that it runs in, with Roles only. The CRDs must exist, and
# ../user-roles.yaml lets the namespace's admin apply this.
#   kubectl apply --namespace NAMESPACE -k manifests/single-namespace
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
patches:
- target: {kind: ClusterRole, name: berth-controller}
  patch: |
    - {op: test, path: /rules/0/resources, value: [nodes]}
    - {op: remove, path: /rules/0}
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
