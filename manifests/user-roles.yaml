# These add Berth's kinds to the built-in roles. Kubernetes includes view in edit, and edit in admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [berth.dev]
  resources: [pools, keyedresources, tasks, cyclejobs]
  verbs: [get, list, watch]
- apiGroups: [berth.dev]
  resources: [pools/status, keyedresources/status, tasks/status, cyclejobs/status, pools/scale]
  verbs: [get]
---
# Statuses and GatewayReports are Berth's own records, which it acts on, so editors do not write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-edit
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [berth.dev]
  resources: [pools, keyedresources, tasks, cyclejobs]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [berth.dev]
  resources: [pools/scale]
  verbs: [update, patch]
---
# The rest of what the one-namespace install grants, because nobody may grant more than they hold.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-admin
  labels:
    app.kubernetes.io/name: berth
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [berth.dev]
  resources: [pools/status, keyedresources/status, tasks/status, cyclejobs/status]
  verbs: [patch]
- apiGroups: [berth.dev]
  resources: [pools/finalizers]
  verbs: [update]
- apiGroups: [berth.dev]
  resources: [gatewayreports, activityrecords]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [create, patch, delete]
