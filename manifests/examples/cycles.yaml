# Two recurring jobs on warm pods: a poll every two seconds on one of them, and a flush of them all.
#   kubectl get cycle --watch
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: collectors
spec:
  template:
    spec:
      containers:
      - name: collector
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep inf & wait']
  scaling:
    minInstances: 2
  tasks:
    handlers:
    - name: poll
      exec: {command: [sh, -c, 'echo "reading $BERTH_SERIAL" >>/tmp/buffer']}
    - name: flush
      exec: {command: [sh, -c, 'touch /tmp/buffer; mv /tmp/buffer /tmp/batch; cat /tmp/batch >>/tmp/flushed']}
---
apiVersion: berth.dev/v1alpha1
kind: CycleJob
metadata:
  name: poll
spec:
  pool: collectors
  handler: poll
  delay: 2s
  timeout: 10s
---
apiVersion: berth.dev/v1alpha1
kind: CycleJob
metadata:
  name: flush
spec:
  pool: collectors
  handler: flush
  mode: Broadcast
  delay: 5s
  timeout: 10s
