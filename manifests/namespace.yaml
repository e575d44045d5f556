apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    app.kubernetes.io/name: berth
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
