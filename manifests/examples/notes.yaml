# A disk for each key. The first visit gets a warm pod, and every later one gets a pod on the same disk.
#   curl --data "dear diary" http://GATEWAY/NAMESPACE/notes/alice/cgi-bin/note
#   curl http://GATEWAY/NAMESPACE/notes/alice/cgi-bin/note
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: notes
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
          mkdir -p /tmp/www/cgi-bin
          cat >/tmp/www/cgi-bin/note <<'END'
          #!/bin/sh
          [ "$REQUEST_METHOD" != POST ] || head -c "$CONTENT_LENGTH" >/data/note
          printf 'Content-Type: text/plain\r\n\r\n'
          cat /data/note 2>/dev/null || echo "no note yet"
          END
          chmod +x /tmp/www/cgi-bin/note
          httpd -f -p 8080 -h /tmp/www & wait
        volumeMounts:
        - {name: data, mountPath: /data}
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
  port: 8080
  scaling:
    warm: {min: 1}
  keys:
    perInstance: 1
    idleTimeout: 10s
    volume:
      name: data
      claim:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
      retainFor: 720h
  gateway:
    auth: {mode: None}
    key: {from: Path}
