# A paused sandbox that version 0.2.0 left in the namespace stored-sandboxes, with a Secret that was made only for it.
# Never edit this: add a file.
# access token: d48544f9809306168d94e6784a84479f9883ec130bbc19122c76bffedf72e86f
apiVersion: v1
data:
  key: U9vR7iHbza+PP0vM8MuO2O6oN/4KU9vMCvgijKjFInQ=
kind: Secret
metadata:
  labels:
    app.kubernetes.io/name: berth
  name: berth-sandboxes
  uid: 6f1357a7-b973-4850-8a35-a8ad0a196cae
type: Opaque
---
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: box
  uid: 8a16198d-6efa-4461-be8f-09705f57cb19
spec:
  keys:
    closeWindow: 10s
    create: OnRequest
    idleTimeout: 3m
    maxPending: 1000
    perInstance: 1
    volume:
      claim:
        accessModes:
        - ReadWriteOnce
        resources:
          requests:
            storage: 1Mi
      name: work
  networkPolicy: Managed
  reuse: false
  rollout:
    delay: 0s
    historyLimit: 10
    progressDeadline: 10m
  sandbox:
    apiKeys:
    - name: ci
      sha256: 42c1512d3d80f3c0d15cdda4e5d245793a1a24530241c3631ec616cac475740d
    - name: lab
      sha256: 03b7cd8957b27ae3405f2b541b0157fadb7c462da53402cb775ac20d2a5de518
    maxTimeout: 24h
  scaling:
    drainTimeout: 5m
    maxInstances: 100
    minInstances: 0
    scaleDownDelay: 45s
    scaleToZeroAfter: 5m
    warm:
      min: 0
  template:
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - sh
        - -c
        - trap 'exit 0' TERM; (exec sleep inf) & wait $!
        image: busybox:1.36
        name: app
        volumeMounts:
        - mountPath: /work
          name: work
        workingDir: /work
      enableServiceLinks: false
status:
  busy: 0
  conditions:
  - lastTransitionTime: '2026-12-30T03:11:13Z'
    message: ''
    observedGeneration: 1
    reason: ScaledToZero
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-30T03:11:13Z'
    message: ''
    observedGeneration: 1
    reason: ScaledToZero
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-12-30T03:11:09Z'
    message: every instance has the current template
    observedGeneration: 1
    reason: Complete
    status: 'False'
    type: Progressing
  - lastTransitionTime: '2026-12-30T03:11:13Z'
    message: every instance has the current template
    observedGeneration: 1
    reason: Complete
    status: 'True'
    type: RolledOut
  desired: 0
  draining: 0
  idle: 0
  instances: 0
  load: '0'
  observedGeneration: 1
  queuedTasks: 0
  ready: 0
  readyRevision: ef2c84085b
  resources: 1
  revision: ef2c84085b
  selector: berth.dev/pool=box
  waitingKeys: 0
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    berth.dev/closed-at: '2026-12-30T03:11:16.288Z'
    berth.dev/closed-for: f7d7c21b-bbe4-4d58-ab3e-917cb948fab8.box.227b8a481d4ea61a469ddc8cbccac048
    berth.dev/key: m6cqi6ndbnugb3akeji5
  labels:
    berth.dev/key-hash: 227b8a481d4ea61a469ddc8cbccac048
    berth.dev/pool: box
  name: box-bhj49zlgsv
  uid: f7d7c21b-bbe4-4d58-ab3e-917cb948fab8
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Mi
  volumeMode: Filesystem
---
apiVersion: berth.dev/v1alpha1
kind: KeyedResource
metadata:
  annotations:
    berth.dev/last-active: '2026-12-30T03:11:10.188Z'
  name: box.m6cqi6ndbnugb3akeji5
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    controller: true
    kind: Pool
    name: box
    uid: 8a16198d-6efa-4461-be8f-09705f57cb19
  uid: baa98eb6-c73a-4086-81e3-d24b4700e282
spec:
  key: m6cqi6ndbnugb3akeji5
  pool: box
  sandbox:
    endAt: '2026-12-30T03:11:13.359Z'
    metadata:
      user: ann
    onTimeout: End
    owner: ci
    resumeOnRequest: true
    sealedVariables: 4iu7Ck2na4Bn22IsuCZ30QZRRpZy5IvyxoTa3XZryiKdVMstDw5NvGv9OMJNPLw=
    startedAt: '2026-12-30T03:11:10.188Z'
    state: Paused
  whenIdle: Delete
status:
  closedActivity: '2026-12-30T03:11:10.188Z'
  conditions:
  - lastTransitionTime: '2026-12-30T03:11:13Z'
    message: connecting to the sandbox resumes it
    observedGeneration: 2
    reason: Paused
    status: 'False'
    type: Ready
  epoch: 1798600273265
  observedGeneration: 2
  phase: Released
  volume: box-bhj49zlgsv
