# What version 0.1.0 left in a namespace when it stopped. Never edit this: add a file when a version stores more.
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: web
  uid: 8970c99d-8c05-4c6b-9327-89406416e6f6
spec:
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
    create: OnRequest
    idleTimeout: 87600h
    maxPending: 1000
    perInstance: 1
  networkPolicy: Managed
  port: 8080
  reuse: false
  rollout:
    delay: 0s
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
  - lastTransitionTime: '2026-12-25T10:22:06Z'
    message: ''
    observedGeneration: 1
    reason: Ready
    status: 'True'
    type: Ready
  - lastTransitionTime: '2026-12-25T10:22:06Z'
    message: ''
    observedGeneration: 1
    reason: InstancesReady
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-12-25T10:22:04Z'
    message: every instance has the current template
    observedGeneration: 1
    reason: Complete
    status: 'False'
    type: Progressing
  desired: 2
  draining: 0
  idle: 1
  instances: 2
  load: '0'
  observedGeneration: 1
  ready: 2
  readyRevision: 7b047fe245
  resources: 2
  revision: 7b047fe245
---
apiVersion: berth.dev/v1alpha1
kind: KeyedResource
metadata:
  annotations:
    berth.dev/last-active: '2026-12-25T10:22:16.958Z'
  name: web.h.69a40ed6d54d8e408b12cea4097e03f8
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    controller: true
    kind: Pool
    name: web
    uid: 8970c99d-8c05-4c6b-9327-89406416e6f6
  uid: 2fe3b291-8c07-41b9-96c7-cfe508adfe38
spec:
  key: Zoë "1"
  pool: web
  whenIdle: Delete
status:
  boundAt: '2026-12-25T10:22:06.308Z'
  conditions:
  - lastTransitionTime: '2026-12-25T10:22:06Z'
    message: ''
    observedGeneration: 1
    reason: Bound
    status: 'True'
    type: Ready
  epoch: 1798194139479
  instance: web-xnwzg
  instanceUID: 369db926-bc9b-4318-a171-2252d3412797
  observedGeneration: 1
  phase: Ready
---
kind: Pod
apiVersion: v1
metadata:
  name: web-9t7cm
  uid: b6b8e652-c2ac-4c14-bbd1-bea1f5793f99
  labels:
    berth.dev/pool: web
    berth.dev/revision: 7b047fe245
    berth.dev/state: idle
  annotations:
    berth.dev/port: '8080'
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    kind: Pool
    name: web
    uid: 8970c99d-8c05-4c6b-9327-89406416e6f6
    controller: true
spec:
  containers:
  - name: app
    image: busybox:1.36
    command:
    - sh
    - -c
    - trap 'exit 0' TERM; (hostname >/var/www/index.html; exec httpd -f -p 8080 -h /var/www) & wait $!
    env:
    - name: BERTH_INSTANCE_UID
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.uid
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    imagePullPolicy: IfNotPresent
  automountServiceAccountToken: false
  enableServiceLinks: false
---
kind: Pod
apiVersion: v1
metadata:
  name: web-xnwzg
  uid: 369db926-bc9b-4318-a171-2252d3412797
  labels:
    berth.dev/pool: web
    berth.dev/revision: 7b047fe245
    berth.dev/state: busy
  annotations:
    berth.dev/claims: '[{"key":"Zoë \"1\"","uid":"2fe3b291-8c07-41b9-96c7-cfe508adfe38","epoch":1798194139479}]'
    berth.dev/port: '8080'
    berth.dev/used: 'true'
  ownerReferences:
  - apiVersion: berth.dev/v1alpha1
    kind: Pool
    name: web
    uid: 8970c99d-8c05-4c6b-9327-89406416e6f6
    controller: true
spec:
  containers:
  - name: app
    image: busybox:1.36
    command:
    - sh
    - -c
    - trap 'exit 0' TERM; (hostname >/var/www/index.html; exec httpd -f -p 8080 -h /var/www) & wait $!
    env:
    - name: BERTH_INSTANCE_UID
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.uid
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    imagePullPolicy: IfNotPresent
  automountServiceAccountToken: false
  enableServiceLinks: false
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  name: done
  uid: 05042952-c351-47da-9ab2-2ad9793958c8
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
  - lastTransitionTime: '2026-12-25T10:22:06Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'True'
    type: Complete
  epoch: 1798194139479
  exitCode: 0
  finishedAt: '2026-12-25T10:22:06.562Z'
  instance: web-xnwzg
  instanceUID: 369db926-bc9b-4318-a171-2252d3412797
  observedGeneration: 1
  phase: Succeeded
  pool: web
  restarts: 0
  result: 'once

    '
  startedAt: '2026-12-25T10:22:06.335Z'
  stderr: ''
---
apiVersion: berth.dev/v1alpha1
kind: Task
metadata:
  name: waiting
  uid: 072861f8-343f-48fb-8d87-74b555da1b54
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
  uid: 19d9bac6-de48-49b6-9631-0c94974907c3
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
  - lastTransitionTime: '2026-12-25T10:22:16Z'
    message: the controller is stopping, and the next one will go on
    observedGeneration: 1
    reason: ControllerStopped
    status: 'False'
    type: Running
  - lastTransitionTime: '2026-12-25T10:22:06Z'
    message: ''
    observedGeneration: 1
    reason: Succeeded
    status: 'True'
    type: Succeeding
  history:
  - duration: 162ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 9
    startedAt: '2026-12-25T10:22:15.939Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 127ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 8
    startedAt: '2026-12-25T10:22:14.810Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 96ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 7
    startedAt: '2026-12-25T10:22:13.713Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 193ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 6
    startedAt: '2026-12-25T10:22:12.519Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 139ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 5
    startedAt: '2026-12-25T10:22:11.378Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 143ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 4
    startedAt: '2026-12-25T10:22:10.234Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 299ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 3
    startedAt: '2026-12-25T10:22:08.933Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 136ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 2
    startedAt: '2026-12-25T10:22:07.795Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  - duration: 174ms
    instances:
    - failed: 0
      name: web-xnwzg
      succeeded: 1
    serial: 1
    startedAt: '2026-12-25T10:22:06.620Z'
    steps:
    - failed: 0
      name: run
      succeeded: 1
    success: true
  lastSuccessTime: '2026-12-25T10:22:16.101Z'
  observedGeneration: 1
  reportedAt: '2026-12-25T10:22:16.917Z'
  reservedSerial: 9
  serial: 9
  today:
    calls: 9
    date: '2026-12-25'
    failed: 0
    succeeded: 9
    total: 9
  yesterday:
    calls: 0
    date: '2026-12-24'
    failed: 0
    succeeded: 0
    total: 0
