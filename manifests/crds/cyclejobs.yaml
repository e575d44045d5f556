apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cyclejobs.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: CycleJob
    listKind: CycleJobList
    plural: cyclejobs
    singular: cyclejob
    shortNames: [cycle, cycles]
    categories: [berth]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Pool, type: string, jsonPath: .spec.pool}
    - {name: Mode, type: string, jsonPath: .spec.mode}
    - {name: Delay, type: string, jsonPath: .spec.delay}
    - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Running")].reason'}
    - {name: Last, type: string, jsonPath: '.status.conditions[?(@.type=="Succeeding")].reason'}
    - {name: Serial, type: integer, jsonPath: .status.serial, priority: 1}
    - {name: Today, type: integer, jsonPath: .status.today.total}
    - {name: Failed, type: integer, jsonPath: .status.today.failed}
    - {name: Last success, type: date, jsonPath: .status.lastSuccessTime}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Running")].message', priority: 1}
    schema:
      openAPIV3Schema:
        description: A CycleJob calls handlers on a Pool's warm instances again and again, a fixed delay after each end.
        type: object
        required: [spec]
        properties:
          spec:
            description: What each cycle does. A change takes effect at the next cycle.
            type: object
            required: [pool, delay]
            x-kubernetes-validations:
            - rule: "!has(self.key) || self.mode == 'Standalone'"
              fieldPath: .key
              message: only the mode Standalone takes a key
            - rule: (self.mode == 'Sharding') == (has(self.shards) && size(self.shards) > 0)
              fieldPath: .shards
              message: the mode Sharding needs at least one shard, and the others take none
            properties:
              pool:
                description: The Pool, in this namespace.
                type: string
                maxLength: 63
                pattern: &label ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
              key:
                description: >-
                  On a pool with keys, a Standalone job runs on this key's instance and keeps it awake. Without a key,
                  such a pool takes only Broadcast.
                type: string
                minLength: 1
                maxLength: 256
                x-kubernetes-validations:
                - rule: size(bytes(self)) <= 256 && !self.matches(r'\p{Cc}')
                  message: must be at most 256 bytes, without control characters
              handler:
                description: The pool's task handler for the steps map, run and reduce. Defaults to its first.
                type: string
                maxLength: 63
                pattern: *label
              delay:
                description: From the end of one cycle to the start of the next.
                type: string
                maxLength: 32
                x-kubernetes-validations: &positive-duration
                - rule: >-
                    self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                    duration(self) >= duration('1ms') && duration(self) <= duration('87600h')
                  message: must be a duration such as 250ms, 45s or 1h30m, from 1ms to 87600h
              mode:
                description: >-
                  Standalone makes one call, Broadcast one on every ready instance, and Sharding one per shard. In
                  MapReduce, map returns a JSON array of strings, each is the payload of a run call, and reduce gets
                  their outcomes.
                type: string
                enum: [Standalone, Broadcast, Sharding, MapReduce]
                default: Standalone
              shards:
                description: The calls of a Sharding job, numbered from 0.
                type: array
                maxItems: 1000
                items:
                  type: object
                  properties:
                    payload: {description: This shard's payload. Defaults to the job's., type: string, maxLength: 262144}
              pre:
                description: A call that runs first. If it fails, so does the cycle.
                type: object
                properties: &step
                  handler:
                    description: One of the pool's task handlers. Defaults to the job's.
                    type: string
                    maxLength: 63
                    pattern: *label
              post:
                description: A call that runs last, after failures too, and is given every call's outcome as JSON.
                type: object
                properties: *step
              payload:
                description: The request body or standard input of pre, map and run, up to 256 KiB.
                type: string
                maxLength: 262144
                x-kubernetes-validations:
                - {rule: size(bytes(self)) <= 262144, message: must be at most 256 KiB}
              args:
                description: >-
                  Appended to the command of the job's handler as they are, up to 64 KiB in all. It must say allowArgs.
                type: array
                maxItems: 256
                items: {type: string, maxLength: 65536}
              timeout:
                description: How long one call may take. Defaults to the handler's timeout, or else 30s.
                type: string
                maxLength: 32
                x-kubernetes-validations: *positive-duration
              suspend:
                description: Stops the calls in flight and starts no more cycles.
                type: boolean
                default: false
          status:
            description: Reported every 10 s, and when the job starts or stops.
            type: object
            properties:
              observedGeneration: {description: The generation of the spec that this status refers to., type: integer, format: int64}
              serial: {description: The serial of the latest cycle that has started., type: integer, format: int64}
              reservedSerial:
                description: No cycle has a higher serial. After a crash the job goes on above it.
                type: integer
                format: int64
              callTimeout: {description: The longest that a call in flight may last. A new leader waits it out., type: string}
              reportedAt: {description: When this status was written., type: string, format: date-time}
              lastSuccessTime: {description: When the last successful cycle ended., type: string, format: date-time}
              today:
                description: Cycles that ended on the UTC day of the last report.
                type: object
                properties: &day
                  date: {description: "The day, in UTC.", type: string, format: date}
                  total: {description: Cycles that ended., type: integer, format: int64}
                  succeeded: {description: Those that succeeded., type: integer, format: int64}
                  failed: {description: Those that failed or were stopped., type: integer, format: int64}
                  calls: {description: The calls that they made., type: integer, format: int64}
              yesterday:
                description: Cycles that ended on the day before.
                type: object
                properties: *day
              running:
                description: The cycle that was running at the last report, if any.
                type: object
                properties:
                  serial: {description: Its serial., type: integer, format: int64}
                  startedAt: {description: When it began., type: string, format: date-time}
                  step: {description: "One of pre, map, run, reduce and post.", type: string}
                  callsDone: {description: Calls that have ended., type: integer}
                  callsToDo: {description: "Calls in flight or still to come, as far as they are known.", type: integer}
              history:
                description: The last 10 cycles, the newest first.
                type: array
                maxItems: 10
                items:
                  type: object
                  properties:
                    serial: {description: Its serial., type: integer, format: int64}
                    startedAt: {description: When it began., type: string, format: date-time}
                    duration: {description: How long it took., type: string}
                    success: {description: Whether every call succeeded., type: boolean}
                    reason: {description: "Its first failure, as one word for programs.", type: string}
                    message: {description: "The same, for people.", type: string}
                    steps:
                      description: Its calls by step.
                      type: array
                      maxItems: 5
                      items: &count
                        type: object
                        properties:
                          name: {description: The step or pod., type: string}
                          succeeded: {description: Calls that succeeded., type: integer}
                          failed: {description: Calls that did not., type: integer}
                    instances:
                      description: Its calls by instance, for up to 32 instances, those with failures first.
                      type: array
                      maxItems: 32
                      items: *count
              conditions:
                description: Running, which names the cause while the job is stopped, and Succeeding, for the last cycle.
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
