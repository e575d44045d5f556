# Outside kube-system a Lease gets no priority of its own, so a busy API server could cost the leader its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-leader-election
  labels: {app.kubernetes.io/name: berth}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {namespace: berth-system, name: berth-controller}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: ["*"] # the account may use Leases only in its own
      verbs: [get, create, patch]
