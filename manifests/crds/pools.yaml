apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names: {kind: Pool, listKind: PoolList, plural: pools, singular: pool, categories: [berth]}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.scaling.minInstances
        statusReplicasPath: .status.instances
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - {name: Ready, type: integer, jsonPath: .status.ready}
    - {name: Idle, type: integer, jsonPath: .status.idle}
    - {name: Busy, type: integer, jsonPath: .status.busy}
    - {name: Draining, type: integer, jsonPath: .status.draining, priority: 1}
    - {name: Desired, type: integer, jsonPath: .status.desired}
    - {name: Max, type: integer, jsonPath: .spec.scaling.maxInstances}
    - {name: Keys, type: integer, jsonPath: .status.resources}
    - {name: Waiting, type: integer, jsonPath: .status.waitingKeys, description: Keys that wait for an instance.}
    - {name: Queued, type: integer, jsonPath: .status.queuedTasks, description: Tasks that wait for a slot.}
    - {name: Load, type: string, jsonPath: .status.load, priority: 1}
    - {name: Revision, type: string, jsonPath: .status.revision, priority: 1}
    - {name: Rollout, type: string, jsonPath: '.status.conditions[?(@.type=="RolledOut")].reason', priority: 1}
    - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        description: >-
          A Pool is a pod template and how to scale it. Its pods, called instances, serve requests, hold keys and run
          Tasks and CycleJobs. Its name must be a DNS label.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
          message: metadata.name must be a DNS label, with at most 63 characters and no dots
        properties:
          spec:
            description: What the pool runs, and how it is scaled and reached.
            type: object
            required: [template]
            x-kubernetes-validations:
            - rule: self.?keys.?perInstance.orValue(1) == 1 || self.reuse
              fieldPath: .keys.perInstance
              message: more than one key per instance needs spec.reuse
            - rule: "!self.?keys.?volume.hasValue() || !self.reuse"
              fieldPath: .keys.volume
              message: a pod on one key's volume can serve no other, so this does not go with spec.reuse
            - rule: "!self.?keys.?volume.hasValue() || !has(self.keys.failoverAfter)"
              fieldPath: .keys.failoverAfter
              message: could put two running pods on one volume, so it does not go with spec.keys.volume
            - rule: self.?tasks.?perInstance.orValue(1) == 1 || self.reuse || has(self.keys)
              fieldPath: .tasks.perInstance
              message: without spec.keys, more than one Task per instance needs spec.reuse
            - rule: "!has(self.sandbox) || (has(self.keys) && !self.reuse)"
              fieldPath: .sandbox
              message: each sandbox is a key with a pod of its own, so this needs spec.keys and does not go with spec.reuse
            - rule: "!has(self.sandbox) || !self.?keys.?idleCheck.hasValue()"
              fieldPath: .keys.idleCheck
              message: a sandbox ends at its own timeout and is never idle, so this does not go with spec.sandbox
            - rule: "!has(self.sandbox) || self.?gateway.?maxConcurrency.orValue(0) == 0"
              fieldPath: .gateway.maxConcurrency
              message: one command's output would hold back all other calls, so this does not go with spec.sandbox
            - rule: >-
                !has(self.sandbox) || !has(self.appContainers) || size(self.appContainers) == 0 ||
                self.sandbox.?container.orValue(self.template.spec.containers[0].name) in self.appContainers
              fieldPath: .appContainers
              message: must have the sandbox's container
            - rule: >-
                !self.?sandbox.?container.hasValue() ||
                self.template.spec.containers.exists(c, c.name == self.sandbox.container)
              fieldPath: .sandbox.container
              message: must name one of spec.template.spec.containers
            - rule: >-
                !has(self.gateway) || has(self.port) ||
                (has(self.sandbox) && has(self.gateway.ports) && size(self.gateway.ports) > 0)
              fieldPath: .port
              reason: FieldValueRequired
              message: the gateway needs a port to send requests to
            - rule: "!has(self.gateway) || (self.gateway.key.from == 'None') != has(self.keys)"
              fieldPath: .gateway.key.from
              message: must be None exactly when there is no spec.keys
            - rule: >-
                !self.?keys.?construct.?http.hasValue() || (has(self.keys.construct.http.port) ?
                !has(self.gateway) || self.keys.construct.http.port != self.?port.orValue(0) :
                has(self.port) && !has(self.gateway))
              fieldPath: .keys.construct.http.port
              message: &handler-port >-
                an HTTP handler needs a port: with a gateway one other than spec.port, which clients can reach;
                without one, spec.port serves as the default
            - rule: >-
                !self.?keys.?close.?http.hasValue() || (has(self.keys.close.http.port) ?
                !has(self.gateway) || self.keys.close.http.port != self.?port.orValue(0) :
                has(self.port) && !has(self.gateway))
              fieldPath: .keys.close.http.port
              message: *handler-port
            - rule: >-
                !self.?keys.?idleCheck.?http.hasValue() || (has(self.keys.idleCheck.http.port) ?
                !has(self.gateway) || self.keys.idleCheck.http.port != self.?port.orValue(0) :
                has(self.port) && !has(self.gateway))
              fieldPath: .keys.idleCheck.http.port
              message: *handler-port
            - rule: >-
                !has(self.tasks) || self.tasks.handlers.all(h, !has(h.http) || (has(h.http.port) ?
                !has(self.gateway) || h.http.port != self.?port.orValue(0) : has(self.port) && !has(self.gateway)))
              fieldPath: .tasks.handlers
              message: *handler-port
            - rule: >-
                !self.?keys.?construct.?exec.?container.hasValue() ||
                self.template.spec.containers.exists(c, c.name == self.keys.construct.exec.container)
              fieldPath: .keys.construct.exec.container
              message: &handler-container exec.container must name one of spec.template.spec.containers
            - rule: >-
                !self.?keys.?close.?exec.?container.hasValue() ||
                self.template.spec.containers.exists(c, c.name == self.keys.close.exec.container)
              fieldPath: .keys.close.exec.container
              message: *handler-container
            - rule: >-
                !self.?keys.?idleCheck.?exec.?container.hasValue() ||
                self.template.spec.containers.exists(c, c.name == self.keys.idleCheck.exec.container)
              fieldPath: .keys.idleCheck.exec.container
              message: *handler-container
            - rule: >-
                !has(self.tasks) || self.tasks.handlers.all(h, !h.?exec.?container.hasValue() ||
                self.template.spec.containers.exists(c, c.name == h.exec.container))
              fieldPath: .tasks.handlers
              message: *handler-container
            - rule: >-
                !has(self.appContainers) || self.appContainers.all(name,
                self.template.spec.containers.exists(c, c.name == name) || (has(self.template.spec.initContainers) &&
                self.template.spec.initContainers.exists(c, has(c.name) && c.name == name &&
                has(c.restartPolicy) && c.restartPolicy == 'Always')))
              fieldPath: .appContainers
              message: each must name a container or a native sidecar of spec.template
            properties:
              template:
                description: >-
                  The pod template, as in a Deployment. Changing it starts a rollout. Instances get no service-account
                  token unless the template asks for one. Fields that are not listed here are checked when a pod is
                  created, and a refusal shows in the Ready condition.
                type: object
                required: [spec]
                properties:
                  metadata:
                    description: Labels and annotations for the instances.
                    type: object
                    properties:
                      labels:
                        description: Added to Berth's own labels.
                        type: object
                        additionalProperties: {type: string}
                      annotations:
                        description: Added to Berth's own annotations.
                        type: object
                        additionalProperties: {type: string}
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: A whole pod spec; see `kubectl explain pod.spec`.
                    type: object
                    required: [containers]
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      hostNetwork:
                        description: Not allowed, because an instance needs an address of its own.
                        type: boolean
                        x-kubernetes-validations:
                        - {rule: "!self", message: an instance cannot use the host's network}
                      containers:
                        description: The containers; see `kubectl explain pod.spec.containers`.
                        type: array
                        minItems: 1
                        maxItems: 64
                        items:
                          type: object
                          required: [name]
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name: {description: The container's name., type: string, maxLength: 63}
                      initContainers:
                        description: The init containers and native sidecars; see `kubectl explain pod.spec.initContainers`.
                        type: array
                        maxItems: 256
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name: {description: The container's name., type: string, maxLength: 63}
                            restartPolicy: {description: Always makes it a native sidecar., type: string, maxLength: 63}
              port:
                description: The port of an instance that the gateway sends requests to. Required with a gateway.
                type: integer
                minimum: 1
                maximum: 65535
              appContainers:
                description: >-
                  The containers whose restart or end loses a key's memory. By default they are the template's own
                  `containers`, without native sidecars and without containers that a webhook adds.
                type: array
                minItems: 1
                maxItems: 64
                x-kubernetes-list-type: set
                items: {type: string, maxLength: 63}
              reuse:
                description: >-
                  Whether an instance may serve more than one key in its life or, in a pool without keys, more than
                  one Task.
                type: boolean
                default: false
              networkPolicy:
                description: Managed keeps a NetworkPolicy that lets only Berth connect to the instances.
                type: string
                enum: [Managed, None]
                default: Managed
              scaling:
                description: How many instances there are.
                type: object
                default: {}
                x-kubernetes-validations:
                - rule: self.?minInstances.orValue(0) <= self.?maxInstances.orValue(100)
                  fieldPath: .minInstances
                  message: must not be above maxInstances
                properties:
                  minInstances:
                    description: The pool never shrinks below this. `kubectl scale` and a HorizontalPodAutoscaler set it.
                    type: integer
                    minimum: 0
                    maximum: 100000
                    default: 0
                  maxInstances:
                    description: >-
                      The pool grows no further, except by one to replace an instance that cannot go yet, and by a second
                      if the template changes again meanwhile.
                    type: integer
                    minimum: 0
                    maximum: 100000
                    default: 100
                  maxInstanceLoad:
                    description: >-
                      Concurrent requests for one instance. A pool without keys is sized by it, and takes 10 if it is
                      not set. With keys there is no default, and an instance above it takes no new key.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  warm:
                    description: >-
                      Spare instances, started ahead of need. Between min and max their number follows how fast they
                      are taken and how long a pod takes to start.
                    type: object
                    default: {}
                    x-kubernetes-validations:
                    - {rule: "!has(self.max) || self.max >= self.min", fieldPath: .max, message: must not be below min}
                    properties:
                      min: {description: The fewest spares., type: integer, minimum: 0, maximum: 100000, default: 0}
                      max: {description: The most spares. Defaults to min., type: integer, minimum: 0, maximum: 100000}
                  scaleDownDelay:
                    description: How long a surplus must last before instances are removed.
                    type: string
                    maxLength: 32
                    default: 45s
                    x-kubernetes-validations: &duration
                    - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('87600h')
                      message: must be a duration such as 250ms, 45s or 1h30m, of at most 87600h
                  scaleToZeroAfter:
                    description: How long the last instance stays without work, if it can serve again.
                    type: string
                    maxLength: 32
                    default: 5m
                    x-kubernetes-validations: *duration
                  drainTimeout:
                    description: How long an instance that is leaving waits for requests in flight and for close calls.
                    type: string
                    maxLength: 32
                    default: 5m
                    x-kubernetes-validations: *duration
              rollout:
                description: How instances are replaced after the template changes.
                type: object
                default: {}
                properties:
                  delay:
                    description: The pause between replacing one free instance and the next.
                    type: string
                    maxLength: 32
                    default: 0s
                    x-kubernetes-validations: *duration
                  progressDeadline:
                    description: How long a rollout may make no progress before the Progressing condition says so.
                    type: string
                    maxLength: 32
                    default: 10m
                    x-kubernetes-validations: &positive-duration
                    - rule: >-
                        self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1ms') && duration(self) <= duration('87600h')
                      message: must be a duration such as 250ms, 45s or 1h30m, from 1ms to 87600h
                  busyDeadline:
                    description: >-
                      How long busy instances of an old revision may stay before their keys are closed. Without it
                      they stay until they are empty.
                    type: string
                    maxLength: 32
                    x-kubernetes-validations: *duration
                  historyLimit:
                    description: >-
                      How many templates are kept, as ControllerRevisions. The current one and the last that had a
                      ready instance are always kept.
                    type: integer
                    minimum: 0
                    maximum: 100
                    default: 10
              disruption:
                description: >-
                  If present, instances leave a node that is cordoned or that an autoscaler removes, and are marked as
                  safe to evict for node autoscalers.
                type: object
                properties:
                  protectBusy:
                    description: Whether an instance with a key or a Task refuses evictions, until the deadline.
                    type: boolean
                    default: false
                  deadline:
                    description: How long after its node's cordon a busy instance is stopped in order.
                    type: string
                    maxLength: 32
                    default: 30m
                    x-kubernetes-validations: *duration
              keys:
                description: If present, requests and work are routed by key, and each key has one instance.
                type: object
                required: [perInstance]
                properties:
                  perInstance:
                    description: How many keys one instance holds at a time. More than 1 needs reuse.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  create:
                    description: OnRequest creates a key on first use. Never serves only keys whose KeyedResource exists.
                    type: string
                    enum: [OnRequest, Never]
                    default: OnRequest
                  maxPending:
                    description: How many keys may wait for an instance. Requests for further keys get 429.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                    default: 1000
                  idleTimeout:
                    description: How long after its last activity a key closes. An open request, socket or Task is activity.
                    type: string
                    maxLength: 32
                    default: 3m
                    x-kubernetes-validations: *positive-duration
                  maxLifetime:
                    description: How long after it was bound a key closes, active or not. No limit if it is not set.
                    type: string
                    maxLength: 32
                    x-kubernetes-validations: *positive-duration
                  volume:
                    description: >-
                      If present, each key has a PersistentVolumeClaim of its own, which outlives its pods, its
                      KeyedResource and the Pool. Needs perInstance 1, and neither reuse nor failoverAfter.
                    type: object
                    required: [name, claim]
                    properties:
                      name:
                        description: Berth adds a volume of this name to each pod, and the template mounts it.
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      claim:
                        description: >-
                          A PersistentVolumeClaim's spec; see `kubectl explain pvc.spec`. A change applies to new keys
                          only, and replaces the spares. A refusal shows in the Ready condition.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - {rule: "!has(self.volumeName)", message: volumeName would give every key the same disk}
                        properties:
                          volumeName: {description: "Not allowed, because each key needs a disk of its own.", type: string}
                      retainFor:
                        description: >-
                          How long after its key last closed a claim is deleted. Without it, a claim is kept until
                          someone deletes it.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations: *positive-duration
                  failoverAfter:
                    description: >-
                      Moves the keys of an unreachable pod after this long. The old pod may still be running them, so
                      the application must fence it by the epoch. Without it the keys wait for their pod.
                    type: string
                    maxLength: 32
                    x-kubernetes-validations: *positive-duration
                  closeWindow:
                    description: >-
                      With close, how long SIGTERM is held back from the app when its pod is deleted, rounded up to
                      whole seconds. Open requests get at most half of it, and close the rest. 0s turns that off. A
                      change applies to new instances.
                    type: string
                    maxLength: 32
                    default: 10s
                    x-kubernetes-validations: *duration
                  construct:
                    description: >-
                      Called with the resource's payload when a key gets its instance, before any request. It may be
                      repeated with the same epoch.
                    type: object
                    x-kubernetes-validations: &handler-rules
                    - &one-transport {rule: has(self.http) != has(self.exec), message: needs exactly one of http and exec}
                    properties: &handler
                      http: &http
                        description: A POST to the instance, with the payload as its body. Any 2xx is success.
                        type: object
                        required: [path]
                        properties:
                          path:
                            description: The path, with a query if wanted, percent-encoded.
                            type: string
                            maxLength: 1024
                            pattern: '^/[!"$-~]*$'
                          port:
                            description: >-
                              The port. With a gateway it is required, and must not be the pool's port, which clients
                              reach. Otherwise it defaults to the pool's port.
                            type: integer
                            minimum: 1
                            maximum: 65535
                      exec: &exec
                        description: A command in the instance, with the payload as its input. Exit code 0 is success.
                        type: object
                        required: [command]
                        x-kubernetes-validations:
                        - rule: '!has(self.stopGrace) || !self.direct'
                          message: a direct command cannot be stopped, so it takes no stopGrace
                        properties:
                          command:
                            description: >-
                              The program and its arguments. An argument that is exactly `$(BERTH_KEY)`, or another of
                              the call's variables, is replaced by the value.
                            type: array
                            minItems: 1
                            maxItems: 64
                            items:
                              type: string
                              maxLength: 8192
                              x-kubernetes-validations:
                              - rule: >-
                                  !self.contains('$(BERTH_') || self in ['$(BERTH_CALL)', '$(BERTH_KEY)',
                                  '$(BERTH_EPOCH)', '$(BERTH_INSTANCE_UID)', '$(BERTH_TASK)', '$(BERTH_ATTEMPT)',
                                  '$(BERTH_JOB)', '$(BERTH_SERIAL)', '$(BERTH_STEP)', '$(BERTH_SHARD)', '$(BERTH_SHARDS)']
                                message: >-
                                  a placeholder must be a whole argument and name one of the call's variables;
                                  in a shell script, write "$BERTH_KEY"
                          container:
                            description: The container to run it in. Defaults to the first.
                            type: string
                            minLength: 1
                            maxLength: 63
                          direct:
                            description: >-
                              Runs the command without the `sh` wrapper, for images that have no shell. It then gets no
                              variables, and a call that is lost or times out costs the instance. Where a sandbox's agent
                              runs the command, this changes nothing.
                            type: boolean
                            default: false
                          stopGrace:
                            description: >-
                              The time between the one SIGTERM and SIGKILL, when a call is cancelled or times out.
                              Defaults to 500ms.
                            type: string
                            maxLength: 32
                            x-kubernetes-validations:
                            - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('1h')
                              message: must be a duration such as 250ms or 45s, of at most 1h
                      timeout:
                        description: How long one call may take. Defaults to 30s.
                        type: string
                        maxLength: 32
                        x-kubernetes-validations: *positive-duration
                  close:
                    description: Called before a key leaves its instance. It may be repeated with the same epoch.
                    type: object
                    x-kubernetes-validations: *handler-rules
                    properties: *handler
                  idleCheck:
                    description: >-
                      Asked before an idle key closes. Success lets it close. Any status but 2xx, or any exit code but 0,
                      keeps it for another idleTimeout. So does no answer, up to 3 times.
                    type: object
                    x-kubernetes-validations: *handler-rules
                    properties: *handler
              tasks:
                description: If present, the pool runs Tasks and CycleJobs.
                type: object
                required: [handlers]
                properties:
                  handlers:
                    description: What Tasks and CycleJobs may call. The first is the default.
                    type: array
                    minItems: 1
                    maxItems: 32
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    items:
                      type: object
                      required: [name]
                      x-kubernetes-validations:
                      - *one-transport
                      - {rule: "!self.allowArgs || has(self.exec)", fieldPath: .allowArgs, message: only an exec takes arguments}
                      properties:
                        name:
                          description: The name that Tasks and CycleJobs call it by.
                          type: string
                          maxLength: 63
                          pattern: &label ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        allowArgs:
                          description: Whether the args of a Task or CycleJob are appended to the command, as they are.
                          type: boolean
                          default: false
                        http: *http
                        exec: *exec
                        timeout:
                          description: >-
                            How long one call may take, unless the Task or CycleJob has a timeout of its own. Defaults
                            to 30m for a Task and 30s for a cycle.
                          type: string
                          maxLength: 32
                          x-kubernetes-validations: *positive-duration
                  queues:
                    description: Shared queues in this namespace that the pool serves besides its own Tasks.
                    type: array
                    maxItems: 32
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    items:
                      type: object
                      required: [name]
                      properties:
                        name: {description: The queue's name., type: string, maxLength: 63, pattern: *label}
                  perInstance:
                    description: >-
                      How many Tasks one instance runs at a time. Without keys, more than 1 needs reuse. Cycles do not
                      count.
                    type: integer
                    minimum: 1
                    maximum: 1000
                    default: 1
              gateway:
                description: If present, the pool can be reached through the gateway.
                type: object
                required: [auth, key]
                x-kubernetes-validations:
                - rule: self.key.from != 'Path' || self.route == 'Path'
                  fieldPath: .route
                  message: must be Path when the key comes from the path
                - rule: self.key.from != 'Subdomain' || self.route == 'Host'
                  fieldPath: .route
                  message: must be Host when the key comes from the subdomain
                - rule: "!self.keepKey || (self.key.from == 'Path' && self.stripPrefix)"
                  fieldPath: .keepKey
                  message: needs a key from the path, and stripPrefix
                - rule: "!has(self.ports) || size(self.ports) == 0 || self.key.from == 'Subdomain'"
                  fieldPath: .ports
                  message: needs a key from the subdomain
                - rule: "!self.?browser.?loginURL.hasValue() || self.auth.mode == 'Token'"
                  fieldPath: .browser.loginURL
                  message: needs the auth mode Token
                properties:
                  auth:
                    description: Who may send requests.
                    type: object
                    required: [mode]
                    x-kubernetes-validations:
                    - rule: >-
                        (self.mode == 'Token') ==
                        (has(self.publicKeys) && size(self.publicKeys) > 0 || has(self.issuers) && size(self.issuers) > 0)
                      fieldPath: .publicKeys
                      message: the mode Token needs at least one key or issuer, and the mode None takes none
                    properties:
                      mode:
                        description: >-
                          None admits everyone who reaches the gateway. Token needs a JWT whose `aud` holds
                          NAMESPACE/POOL, with an `exp` and, in a pool with keys, a matching `key`. An issuer can
                          have another audience, and another claim for the key.
                        type: string
                        enum: [None, Token]
                      publicKeys:
                        description: The keys that may sign tokens. List two while rotating.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          required: [pem]
                          properties:
                            pem:
                              description: A P-256, Ed25519 or RSA public key, which fixes the algorithm as ES256, EdDSA or RS256.
                              type: string
                              minLength: 1
                              maxLength: 8192
                              x-kubernetes-validations:
                              - rule: "!self.contains('PRIVATE KEY')"
                                message: this is a private key; give the output of `openssl pkey -pubout`
                      issuers:
                        description: Identity providers whose tokens are taken, beside or instead of publicKeys.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          required: [issuer, jwksURL]
                          properties:
                            issuer:
                              description: What a token's `iss` must be, exactly.
                              type: string
                              minLength: 1
                              maxLength: 1024
                            jwksURL:
                              description: Where the issuer publishes its keys. The host must be in the gateway's `--jwks-hosts`.
                              type: string
                              maxLength: 2048
                              x-kubernetes-validations: &web-url
                              - rule: self.matches('^https?://([-._A-Za-z0-9]+|[[][0-9A-Fa-f:.]+[]])(:[1-9][0-9]{0,4})?([/?][!"$-~]*)?$')
                                message: must be an http or https URL without a user, a fragment or spaces
                            audience:
                              description: What a token's `aud` must be or hold. NAMESPACE/POOL if unset.
                              type: string
                              minLength: 1
                              maxLength: 1024
                            keyClaim:
                              description: The claim that must equal the request's key, in a pool with keys.
                              type: string
                              minLength: 1
                              maxLength: 256
                              default: key
                  key:
                    description: Where a request's key comes from.
                    type: object
                    required: [from]
                    x-kubernetes-validations:
                    - rule: (self.from == 'Header') == has(self.name)
                      fieldPath: .name
                      message: must be set exactly when the key comes from a Header
                    properties:
                      from:
                        description: >-
                          None in a pool without keys. Otherwise Path (`/NAMESPACE/POOL/KEY/`), Subdomain
                          (`KEY.POOL.NAMESPACE.DOMAIN`) or Header.
                        type: string
                        enum: [None, Path, Subdomain, Header]
                      name:
                        description: The header that holds the key.
                        type: string
                        maxLength: 128
                        pattern: ^[-A-Za-z0-9_]+$
                  route:
                    description: The one way that the pool is addressed, as `/NAMESPACE/POOL/` or as `POOL.NAMESPACE.DOMAIN`.
                    type: string
                    enum: [Path, Host]
                    default: Path
                  protocol:
                    description: >-
                      What instances speak on `port`: HTTP/1.1, or cleartext HTTP/2 as gRPC needs. Clients may use
                      either version with both.
                    type: string
                    enum: [HTTP1, H2C]
                    default: HTTP1
                  stripPrefix:
                    description: Whether a path route's prefix is taken off the path and sent as X-Forwarded-Prefix.
                    type: boolean
                    default: true
                  keepKey:
                    description: Whether the key stays in the path when the prefix is stripped, so that the instance sees `/KEY/...`.
                    type: boolean
                    default: false
                  ports:
                    description: >-
                      Further ports of a key's instance, which `PORT-KEY.POOL.NAMESPACE.DOMAIN` reaches. A handler's port
                      is never among them.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required: [from]
                      x-kubernetes-validations:
                      - rule: "!has(self.to) || self.to >= self.from"
                        fieldPath: .to
                        message: must not be below from
                      properties:
                        from:
                          description: The first port of a range.
                          type: integer
                          minimum: 1
                          maximum: 65535
                        to:
                          description: The last port of the range. The same as `from` if unset.
                          type: integer
                          minimum: 1
                          maximum: 65535
                  cors:
                    description: If present, the gateway answers preflights, and says on every answer who may read it.
                    type: object
                    required: [origins]
                    properties:
                      origins:
                        description: >-
                          The origins whose pages may call the pool, also with the user's cookie. `*` admits every
                          origin, but without cookies.
                        type: array
                        minItems: 1
                        maxItems: 64
                        items:
                          type: string
                          maxLength: 300
                          x-kubernetes-validations:
                          - rule: self == '*' || self.matches('^https?://([-._A-Za-z0-9]+|[[][0-9A-Fa-f:.]+[]])(:[1-9][0-9]{0,4})?/?$')
                            message: must be *, or an origin such as https://ui.example.com, without a path or a wildcard
                  browser:
                    description: >-
                      If present, the pool serves pages. A token in a page's address becomes a cookie, and redirects and
                      cookies from the instance stay under the route's prefix.
                    type: object
                    properties:
                      loginURL:
                        description: Where a page load without a good token is sent, with its address in the parameter `next`.
                        type: string
                        maxLength: 2048
                        x-kubernetes-validations: *web-url
                  holdTimeout:
                    description: How long a request waits for an instance before it gets 504.
                    type: string
                    maxLength: 32
                    default: 60s
                    x-kubernetes-validations: *positive-duration
                  maxHeld:
                    description: How many requests may wait at each gateway. Further ones get 429.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                    default: 1000
                  maxConcurrency:
                    description: How many requests each gateway sends to one instance at a time. 0 is no limit.
                    type: integer
                    minimum: 0
                    maximum: 1000000
                    default: 0
                  passivePaths:
                    description: Requests that neither wake a key or pool nor keep it awake. They get 503 while it sleeps.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required: [prefix]
                      properties:
                        prefix:
                          description: The start of the path, below the route's prefix.
                          type: string
                          maxLength: 256
                          pattern: '^/[!"$->@-~]*$'
              sandbox:
                description: >-
                  If present, the pool is a template of the sandbox API, and its pods get an agent. It needs `keys`, and no
                  `reuse`. No request or Task creates a key then, and a sandbox's own timeout replaces `idleTimeout`.
                type: object
                required: [apiKeys]
                properties:
                  container:
                    description: The container that commands run in, and whose files are served. The first by default.
                    type: string
                    minLength: 1
                    maxLength: 63
                  apiKeys:
                    description: Who may create sandboxes. List a name twice while its key is rotated.
                    type: array
                    minItems: 1
                    maxItems: 256
                    items:
                      type: object
                      required: [name, sha256]
                      properties:
                        name:
                          description: A key sees only the sandboxes that were made under its name.
                          type: string
                          maxLength: 63
                          pattern: ^[A-Za-z0-9]([-_.@A-Za-z0-9]*[A-Za-z0-9])?$
                        sha256:
                          description: The SHA-256 of the key, as `printf %s "$KEY" | sha256sum` prints it.
                          type: string
                          maxLength: 64
                          pattern: ^[0-9a-fA-F]{64}$
                  maxTimeout:
                    description: The longest timeout that a call may ask for.
                    type: string
                    maxLength: 32
                    default: 24h
                    x-kubernetes-validations: *positive-duration
          status:
            description: What the controller last saw.
            type: object
            properties:
              observedGeneration: {description: The generation of the spec that this status refers to., type: integer, format: int64}
              instances: {description: All instances., type: integer}
              ready: {description: Instances that are ready., type: integer}
              idle: {description: Ready instances with no key and no Task., type: integer}
              busy: {description: Instances with a key or a Task., type: integer}
              draining: {description: Instances that are leaving., type: integer}
              resources: {description: "Its KeyedResources, released ones included.", type: integer}
              desired: {description: The size that the pool is heading for., type: integer}
              waitingKeys: {description: Keys that wait for an instance., type: integer}
              queuedTasks:
                description: >-
                  Tasks that wait for a slot. A Task in a shared queue counts in every pool that could run it.
                type: integer
              selector: {description: "The label selector of its pods, for the scale subresource.", type: string}
              load: {description: "The estimate of concurrent requests, as a decimal number.", type: string}
              revision: {description: The revision of the current template., type: string}
              readyRevision: {description: The newest revision that has had a ready instance., type: string}
              rollout:
                description: The rollout in progress.
                type: object
                properties:
                  startedAt: {description: When it began., type: string, format: date-time}
                  lastStepAt: {description: When it last replaced an instance., type: string, format: date-time}
              conditions:
                description: >-
                  Ready, Available, Progressing, RolledOut and, with spec.disruption, DisruptionReady. One that does not
                  hold names the cause.
                type: array
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {description: What the condition is about., type: string, maxLength: 316}
                    status: {description: Whether it holds., type: string, enum: ["True", "False", Unknown]}
                    reason: {description: "The cause, as one word for programs.", type: string, maxLength: 1024}
                    message: {description: "The cause, for people.", type: string, maxLength: 32768}
                    lastTransitionTime: {description: When the status last changed., type: string, format: date-time}
                    observedGeneration:
                      description: The generation of the spec that the condition refers to.
                      type: integer
                      format: int64
