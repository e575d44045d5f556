apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-gateway
  labels: {app.kubernetes.io/name: berth}
---
# In every namespace that Berth serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-gateway
  labels: {app.kubernetes.io/name: berth}
rules:
- apiGroups: [berth.dev]
  resources: [pools]
  verbs: [list, watch]
- apiGroups: [berth.dev]
  resources: [keyedresources]
  verbs: [list, watch, create, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-gateway
  labels: {app.kubernetes.io/name: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-gateway}
subjects:
- {kind: ServiceAccount, name: berth-gateway}
---
# In Berth's own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-gateway-system
  labels: {app.kubernetes.io/name: berth}
rules:
- apiGroups: [berth.dev]
  resources: [gatewayreports]
  verbs: [create, patch, delete]
- apiGroups: [berth.dev]
  resources: [activityrecords]
  verbs: [create]
# For sandboxes.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [berth-sandboxes]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-gateway-system
  labels: {app.kubernetes.io/name: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-gateway-system}
subjects:
- {kind: ServiceAccount, name: berth-gateway}
