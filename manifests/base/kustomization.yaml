# What every kind of install shares. The Helm chart reads these same files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- controller-permissions.yaml
- gateway-permissions.yaml
- controller.yaml
- gateway.yaml
configurations:
- image-fields.yaml
