apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  labels: &labels
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  replicas: 2 # one leads, and the other waits with warm caches
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector: {matchLabels: *labels}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
        berth.dev/agent-image: berth:dev # kustomize's `images` and the chart's `image` change this too
    spec:
      serviceAccountName: berth-controller
      enableServiceLinks: false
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
        args: [controller, --agent-image=$(AGENT_IMAGE)]
        env:
        - {name: AGENT_IMAGE, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['berth.dev/agent-image']"}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        ports:
        - {name: admin, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: admin}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
