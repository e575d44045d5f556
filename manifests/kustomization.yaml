# Berth for a whole cluster: kubectl apply -k manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth-system
resources:
- crds/activityrecords.yaml
- crds/cyclejobs.yaml
- crds/gatewayreports.yaml
- crds/keyedresources.yaml
- crds/pools.yaml
- crds/tasks.yaml
- namespace.yaml
- flow-schema.yaml
- user-roles.yaml
- base
configurations:
- namespace-fields.yaml
