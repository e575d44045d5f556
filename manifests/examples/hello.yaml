# A pod for each key, from an unmodified image. One is always warm, so a new key does not wait for a pod to start.
#   curl http://GATEWAY/NAMESPACE/hello/alice/
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: hello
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
          echo "hello from $HOSTNAME" >/tmp/index.html
          httpd -f -p 8080 -h /tmp & wait
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
  port: 8080
  scaling:
    warm: {min: 1}
  keys:
    perInstance: 1
    idleTimeout: 15s
  gateway:
    auth: {mode: None}
    key: {from: Path}
