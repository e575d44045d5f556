apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-gateway
  labels: &labels
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector: {matchLabels: *labels}
  template:
    metadata:
      labels: *labels
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: berth-gateway
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35 # above --shutdown-delay plus --shutdown-timeout plus 5 s
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: *labels}
      containers:
      - name: berth
        image: berth:dev
        imagePullPolicy: IfNotPresent
        args: [gateway]
        env:
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
        ports:
        - {name: http, containerPort: 8080}
        - {name: admin, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: admin}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
metadata:
  name: berth-gateway
  labels: &labels
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: gateway
spec:
  selector: *labels
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-gateway
  labels: &labels
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: gateway
spec:
  maxUnavailable: 1
  selector: {matchLabels: *labels}
