# A web service without keys that grows with its load and has no pods while nobody uses it.
# docs/guides/scale-to-zero.md has the steps.
#   curl http://GATEWAY/NAMESPACE/site/
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: site
spec:
  template:
    spec:
      containers:
      - name: web
        image: busybox:1.36
        command:
        - sh
        - -c
        - |
          trap "exit 0" TERM
          echo "served by $HOSTNAME" >/tmp/index.html
          echo ok >/tmp/healthz
          httpd -f -p 8080 -h /tmp & wait
        readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}
  port: 8080
  scaling:
    maxInstances: 10
    maxInstanceLoad: 20
    scaleDownDelay: 30s
    scaleToZeroAfter: 1m
  gateway:
    auth: {mode: None}
    key: {from: None}
    passivePaths: # an uptime monitor neither wakes the service nor keeps it awake
    - prefix: /healthz
