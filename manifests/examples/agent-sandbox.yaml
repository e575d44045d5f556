# A sandbox for each AI agent. Its commands are Tasks, its files last until it goes idle, and no pod serves two agents.
# For code that you do not trust, also set a runtimeClassName such as gVisor's, and limit egress with a NetworkPolicy.
#   kubectl wait btask/first-command --for=condition=Complete
#   kubectl get btask/first-command -o jsonpath='{.status.result}'
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: sandboxes
spec:
  template:
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: sandbox
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep inf & wait']
        workingDir: /tmp
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        resources:
          limits: {memory: 256Mi}
  scaling:
    warm: {min: 1, max: 10}
  keys:
    perInstance: 1
    idleTimeout: 10m
    maxLifetime: 8h
  tasks:
    handlers:
    - name: shell
      # The Task's payload is the script. It is read whole first, so that no command in it can swallow the rest.
      exec: {command: [sh, -c, 'eval "$(cat)"']}
      timeout: 5m
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  name: first-command
spec:
  pool: sandboxes
  key: agent-7
  payload: |
    echo "notes of $BERTH_KEY" >notes.txt
    cat notes.txt
