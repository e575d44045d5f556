# Single-use CI runners: each job takes a fresh pod that is already warm, and the pod is deleted afterwards.
# docs/guides/ci-runners.md has the steps.
#   kubectl get btask --watch
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: runners
spec:
  template:
    spec:
      containers:
      - name: runner
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep inf & wait']
  reuse: false
  scaling:
    maxInstances: 20
    warm: {min: 1}
    drainTimeout: 70m # above the handler's timeout, so that Berth never cuts a job short to remove its pod
  tasks:
    queues:
    - name: builds # other pools, say on other nodes, may serve this queue too
    handlers:
    - name: job
      # The Task's payload is the script. It is read whole first, so that no command in it can swallow the rest.
      exec: {command: [sh, -ec, 'eval "$(cat)"']}
      timeout: 1h
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  name: build-main
spec:
  queue: builds
  submitter: team-a
  priority: 10
  payload: |
    mkdir /workspace # would fail on a runner that had been used
    echo "built main on $HOSTNAME"
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  name: build-branch
spec:
  queue: builds
  submitter: team-b
  retries: 1
  payload: |
    mkdir /workspace
    echo "built a branch on $HOSTNAME"
