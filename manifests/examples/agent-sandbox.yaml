# Sandboxes for AI agents, through the E2B SDK. docs/guides/sandboxes.md has the steps.
# For code that you do not trust, also set a runtimeClassName such as gVisor's, and limit egress with a NetworkPolicy.
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: sandboxes
spec:
  template:
    spec:
      # With storage that ignores fsGroup, an init container must give /work to this user.
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: sandbox
        image: python:3.12-slim
        command: [sh, -c, 'trap "exit 0" TERM; sleep inf & wait']
        workingDir: /work
        env: [{name: HOME, value: /work}]
        volumeMounts: [{name: work, mountPath: /work}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        resources:
          limits: {memory: 512Mi}
  scaling:
    warm: {min: 1, max: 10}
  keys:
    perInstance: 1
    # Lets a sandbox pause. Without it, give /work an emptyDir.
    volume:
      name: work
      claim: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      retainFor: 168h
  sandbox:
    apiKeys:
    # No key has this hash. Put in yours: printf %s "$E2B_API_KEY" | sha256sum
    - {name: agents, sha256: "0000000000000000000000000000000000000000000000000000000000000000"}
