apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  labels: {app.kubernetes.io/name: berth}
---
# In every namespace that Berth serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
  labels: {app.kubernetes.io/name: berth}
rules:
# For cordons. A Role cannot grant this, so the one-namespace install drops the first rule.
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [berth.dev]
  resources: [pools, cyclejobs]
  verbs: [list, watch]
# Some clusters ask for this before a pod may block its Pool's deletion.
- apiGroups: [berth.dev]
  resources: [pools/finalizers]
  verbs: [update]
- apiGroups: [berth.dev]
  resources: [keyedresources]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [berth.dev]
  resources: [tasks]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [berth.dev]
  resources: [pools/status, keyedresources/status, tasks/status, cyclejobs/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/exec]
  verbs: [get, create]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
  labels: {app.kubernetes.io/name: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
- {kind: ServiceAccount, name: berth-controller}
---
# In Berth's own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-controller-system
  labels: {app.kubernetes.io/name: berth}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, watch, create, patch]
- apiGroups: [berth.dev]
  resources: [gatewayreports, activityrecords]
  verbs: [list, watch, delete]
# For sandboxes. A create cannot be limited to one name.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [berth-sandboxes]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-controller-system
  labels: {app.kubernetes.io/name: berth}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-controller-system}
subjects:
- {kind: ServiceAccount, name: berth-controller}
