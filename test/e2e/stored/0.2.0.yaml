# What version 0.2.0 left in a namespace when it stopped. Never edit this: add a file when a version stores more.
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: web
  uid: 19078b25-162a-4c32-802a-ef008f315cf2
spec:
  appContainers:
  - app
  disruption:
    deadline: 30m
    protectBusy: true
  gateway:
    auth:
      mode: None
    holdTimeout: 60s
    key:
      from: Path
    maxConcurrency: 0
    maxHeld: 1000
    route: Path
    stripPrefix: true
  keys:
    close:
      exec:
        command:
        - 'true'
        direct: false
    closeWindow: 1s
    create: OnRequest
    idleTimeout: 87600h
    maxPending: 1000
    perInstance: 1
  networkPolicy: Managed
  port: 8080
  reuse: false
  rollout:
    delay: 0s
    historyLimit: 10
    progressDeadline: 10m
  scaling:
    drainTimeout: 5m
    maxInstances: 100
    minInstances: 0
    scaleDownDelay: 45s
    scaleToZeroAfter: 5m
    warm:
      min: 1
  tasks:
    handlers:
    - allowArgs: false
      exec:
        command:
        - sh
        direct: false
      name: shell
    perInstance: 1
  template:
    spec:
      automountServiceAccountToken: false
      containers:
      - command:
        - sh
        - -c
        - trap 'exit 0' TERM; (hostname >/var/www/index.html; exec httpd -f -p 8080 -h /var/www) & wait $!
        image: busybox:1.36
        name: app
      enableServiceLinks: false
status:
  busy: 1
  conditions:
  - lastTransitionTime: '2026-12-25T17:33:18Z'
    message: ''
    observedGeneration: 1
    reason: Ready
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T17:33:18Z'
    message: ''
    observedGeneration: 1
    reason: InstancesReady
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-12-25T17:33:18Z'
    message: every instance has the current template
    observedGeneration: 1
    reason: Complete
    status: 'False'
    type: Progressing
  - lastTransitionTime: '2026-12-25T17:33:18Z'
    message: ''
    observedGeneration: 1
    reason: WatchingNodes
    status: 'True'
    type: DisruptionReady
  desired: 2
  draining: 0
  idle: 1
  instances: 2
  load: '0'
  observedGeneration: 1
  ready: 2
  readyRevision: 7b047fe245
  resources: 1
  revision: 7b047fe245
---
apiVersion: berth.dev/v1alpha1
kind: KeyedResource
metadata:
  annotations:
    berth.dev/last-active: '2026-12-25T17:33:26.133Z'
  name: web.h.69a40ed6d54d8e408b12cea4097e03f8
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    controller: true
    kind: Pool
    name: web
    uid: 19078b25-162a-4c32-802a-ef008f315cf2
  uid: d3f2145b-9a23-4a57-8dd9-a499e1517991
spec:
  key: Zoë "1"
  pool: web
  whenIdle: Delete
status:
  boundAt: '2026-12-25T17:33:18.700Z'
  conditions:
  - lastTransitionTime: '2026-12-25T17:33:18Z'
    message: ''
    observedGeneration: 1
    reason: Bound
    status: 'True'
    type: Ready
  containers: app=15d0d38e44e9
  containersEpoch: 1798220013026
  epoch: 1798220013026
  instance: web-97k8f
  instanceUID: 5a161bf4-6785-4748-8a20-cdb8f81fd902
  observedGeneration: 1
  phase: Ready
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    berth.dev/attempts: '[{"task":"deleted","uid":"7c0e5a0e-6f0b-4d0c-9a51-0d6f3b1c2e44","handler":"shell","attempt":1,"startedAt":"2026-12-25T17:33:24.000Z","key":"Zoë \"1\"","epoch":1798220013026}]'
    berth.dev/claims: '[{"key":"Zoë \"1\"","uid":"d3f2145b-9a23-4a57-8dd9-a499e1517991","epoch":1798220013026,"containers":"app=15d0d38e44e9"}]'
    berth.dev/containers: app
    berth.dev/marks: cluster-autoscaler.kubernetes.io/safe-to-evict,karpenter.sh/do-not-disrupt
    berth.dev/port: '8080'
    berth.dev/uid: 5a161bf4-6785-4748-8a20-cdb8f81fd902
    berth.dev/used: 'true'
    cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    karpenter.sh/do-not-disrupt: 'true'
  labels:
    berth.dev/has-attempts: 'true'
    berth.dev/pool: web
    berth.dev/protected: 'true'
    berth.dev/revision: 7b047fe245
    berth.dev/state: busy
  name: web-97k8f
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: Pool
    name: web
    uid: 19078b25-162a-4c32-802a-ef008f315cf2
  uid: 5a161bf4-6785-4748-8a20-cdb8f81fd902
spec:
  automountServiceAccountToken: false
  containers:
  - command:
    - sh
    - -c
    - trap 'exit 0' TERM; (hostname >/var/www/index.html; exec httpd -f -p 8080 -h /var/www) & wait $!
    env:
    - name: BERTH_INSTANCE_UID
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.uid
    image: busybox:1.36
    imagePullPolicy: IfNotPresent
    lifecycle:
      preStop:
        sleep:
          seconds: 1
    name: app
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 31
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  containerStatuses:
  - containerID: containerd://15d0d38e44e97d4c28602027eea74d230fe52cd9e5ae16aed835a2826071d233
    name: app
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    berth.dev/containers: app
    berth.dev/marks: cluster-autoscaler.kubernetes.io/safe-to-evict
    berth.dev/port: '8080'
    berth.dev/uid: 440a3179-1b09-4644-a65a-659b3432e9da
    cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
  labels:
    berth.dev/pool: web
    berth.dev/revision: 7b047fe245
    berth.dev/state: idle
  name: web-rqblq
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: Pool
    name: web
    uid: 19078b25-162a-4c32-802a-ef008f315cf2
  uid: 440a3179-1b09-4644-a65a-659b3432e9da
spec:
  automountServiceAccountToken: false
  containers:
  - command:
    - sh
    - -c
    - trap 'exit 0' TERM; (hostname >/var/www/index.html; exec httpd -f -p 8080 -h /var/www) & wait $!
    env:
    - name: BERTH_INSTANCE_UID
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.uid
    image: busybox:1.36
    imagePullPolicy: IfNotPresent
    lifecycle:
      preStop:
        sleep:
          seconds: 1
    name: app
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 31
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  containerStatuses:
  - containerID: containerd://5661314845563482a3f62d1aba324b11f5471eac410d84dc6ca94c598db35cee
    name: app
---
apiVersion: apps/v1
data:
  spec:
    automountServiceAccountToken: false
    containers:
    - command:
      - sh
      - -c
      - trap 'exit 0' TERM; (hostname >/var/www/index.html; exec httpd -f -p 8080 -h /var/www) & wait $!
      image: busybox:1.36
      name: app
    enableServiceLinks: false
kind: ControllerRevision
metadata:
  annotations:
    berth.dev/port: '8080'
  labels:
    berth.dev/pool: web
    berth.dev/revision: 7b047fe245
  name: berth-web-7b047fe245
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    controller: true
    kind: Pool
    name: web
    uid: 19078b25-162a-4c32-802a-ef008f315cf2
  uid: 953d06de-e173-44ee-9161-e339ad1dfc8b
revision: 1
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    berth.dev/pool: web
  name: berth-web
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    controller: true
    kind: Pool
    name: web
    uid: 19078b25-162a-4c32-802a-ef008f315cf2
  uid: fdef2daf-597a-44f1-a268-7f3e3c117f2a
spec:
  minAvailable: 1000000
  selector:
    matchLabels:
      berth.dev/pool: web
      berth.dev/protected: 'true'
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  annotations:
    berth.dev/outcome: '{"name":"done","phase":"Succeeded","finishedAt":"2026-12-25T17:33:18.925Z","attempts":1,"exitCode":0}'
  name: done
  uid: 7548fe26-5d61-4eb1-a9fa-a20a9a4837fd
spec:
  cancel: false
  key: Zoë "1"
  payload: echo once | tee /var/www/done
  pool: web
  priority: 0
  retries: 0
  ttlAfterFinished: 87600h
status:
  attempts: 1
  conditions:
  - lastTransitionTime: '2026-12-25T17:33:18Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'True'
    type: Complete
  containers: app=15d0d38e44e9
  epoch: 1798220013026
  exitCode: 0
  finishedAt: '2026-12-25T17:33:18.925Z'
  instance: web-97k8f
  instanceUID: 5a161bf4-6785-4748-8a20-cdb8f81fd902
  observedGeneration: 1
  phase: Succeeded
  pool: web
  restarts: 0
  result: 'once

    '
  startedAt: '2026-12-25T17:33:18.742Z'
  stderr: ''
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  name: waiting
  uid: 823935b3-02c7-4546-837a-08e703e9d01d
spec:
  cancel: false
  key: Zoë "1"
  payload: echo resumed
  pool: web
  priority: 0
  retries: 0
  ttlAfterFinished: 1h
status:
  attempts: 0
  phase: Queued
---
apiVersion: berth.dev/v1alpha1
kind: CycleJob
metadata:
  name: tick
  uid: 910f01c7-e377-4e7e-abf3-52d702e68fdb
spec:
  delay: 1s
  key: Zoë "1"
  mode: Standalone
  payload: echo "$BERTH_SERIAL" >>/var/www/serials
  pool: web
  suspend: false
  timeout: 5s
status:
  conditions:
  - lastTransitionTime: '2026-12-25T17:33:26Z'
    message: the controller is stopping, and the next one will go on
    observedGeneration: 1
    reason: ControllerStopped
    status: 'False'
    type: Running
  - lastTransitionTime: '2026-12-25T17:33:19Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'True'
    type: Succeeding
  history:
  - duration: 136ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 7
    startedAt: '2026-12-25T17:33:25.940Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 121ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 6
    startedAt: '2026-12-25T17:33:24.816Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 152ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 5
    startedAt: '2026-12-25T17:33:23.662Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 133ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 4
    startedAt: '2026-12-25T17:33:22.528Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 136ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 3
    startedAt: '2026-12-25T17:33:21.389Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 156ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 2
    startedAt: '2026-12-25T17:33:20.232Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 184ms
    instances:
    - failed: 0
      name: web-97k8f
      succeeded: 1
    serial: 1
    startedAt: '2026-12-25T17:33:19.046Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  lastSuccessTime: '2026-12-25T17:33:26.076Z'
  observedGeneration: 1
  reportedAt: '2026-12-25T17:33:26.114Z'
  reservedSerial: 7
  serial: 7
  today:
    calls: 7
    date: '2026-12-25'
    failed: 0
    succeeded: 7
    total: 7
  yesterday:
    calls: 0
    date: '2026-12-24'
    failed: 0
    succeeded: 0
    total: 0
