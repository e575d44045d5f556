apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tasks.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: Task
    listKind: TaskList
    plural: tasks
    singular: task
    shortNames: [btask]
    categories: [berth]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    selectableFields: [{jsonPath: .spec.pool}, {jsonPath: .spec.key}, {jsonPath: .status.phase}]
    additionalPrinterColumns:
    - {name: Pool, type: string, jsonPath: .spec.pool}
    - {name: Queue, type: string, jsonPath: .spec.queue}
    - {name: Key, type: string, jsonPath: .spec.key, priority: 1}
    - {name: Priority, type: integer, jsonPath: .spec.priority, priority: 1}
    - {name: Submitter, type: string, jsonPath: .spec.submitter, priority: 1}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Reason, type: string, jsonPath: .status.reason}
    - {name: Attempts, type: integer, jsonPath: .status.attempts}
    - {name: Instance, type: string, jsonPath: .status.instance}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: .status.message, priority: 1}
    schema:
      openAPIV3Schema:
        description: A Task is one piece of queued work, run by a handler on a warm instance of a Pool.
        type: object
        required: [spec]
        properties:
          spec:
            description: What to run, where, and within which limits.
            type: object
            x-kubernetes-validations:
            - {rule: has(self.pool) != has(self.queue), message: set exactly one of pool and queue}
            - rule: >-
                has(self.pool) == has(oldSelf.pool) && has(self.key) == has(oldSelf.key) &&
                has(self.handler) == has(oldSelf.handler)
              message: pool, queue, key and handler are immutable
            properties:
              pool:
                description: The Pool that runs it, in this namespace. Immutable.
                type: string
                maxLength: 63
                pattern: &label ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                x-kubernetes-validations: &immutable
                - {rule: self == oldSelf, message: is immutable}
              queue:
                description: A shared queue. Any Pool of this namespace that lists it may run the Task. Immutable.
                type: string
                maxLength: 63
                pattern: *label
                x-kubernetes-validations: *immutable
              key:
                description: Runs the Task on this key's instance, waking it. A pool with keys requires it. Immutable.
                type: string
                minLength: 1
                maxLength: 256
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: is immutable}
                - rule: size(bytes(self)) <= 256 && !self.matches(r'\p{Cc}')
                  message: must be at most 256 bytes, without control characters
              handler:
                description: One of the pool's task handlers. Defaults to its first. Immutable.
                type: string
                maxLength: 63
                pattern: *label
                x-kubernetes-validations: *immutable
              payload:
                description: The request body or standard input, up to 256 KiB. An attempt gets what is here when it starts.
                type: string
                maxLength: 262144
                x-kubernetes-validations:
                - {rule: size(bytes(self)) <= 262144, message: must be at most 256 KiB}
              args:
                description: Appended to the command as they are, up to 64 KiB in all. The handler must say allowArgs.
                type: array
                maxItems: 256
                items: {type: string, maxLength: 65536}
              priority:
                description: Higher goes first.
                type: integer
                format: int32
                default: 0
              submitter:
                description: Among Tasks of one priority, submitters take turns.
                type: string
                maxLength: 253
              timeout:
                description: >-
                  How long one attempt may take, not counting the queue. Defaults to the handler's timeout, or else 30m.
                type: string
                maxLength: 32
                x-kubernetes-validations: &positive-duration
                - rule: >-
                    self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                    duration(self) >= duration('1ms') && duration(self) <= duration('87600h')
                  message: must be a duration such as 250ms, 45s or 1h30m, from 1ms to 87600h
              queueTimeout:
                description: How long it may wait for each attempt before it fails. Without it there is no limit.
                type: string
                maxLength: 32
                x-kubernetes-validations: *positive-duration
              retries:
                description: How many more attempts follow one that failed, timed out or was lost.
                type: integer
                minimum: 0
                maximum: 1000
                default: 0
              cancel:
                description: Stops the Task and keeps its record. Deleting the Task stops it too.
                type: boolean
                default: false
              ttlAfterFinished:
                description: How long after its end the Task is deleted.
                type: string
                maxLength: 32
                default: 1h
                x-kubernetes-validations:
                - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <= duration('87600h')
                  message: must be a duration such as 0s, 45s or 1h30m, up to 87600h
          status:
            description: How far the Task has come. The details are those of its latest attempt.
            type: object
            default: {phase: Queued, attempts: 0}
            properties:
              observedGeneration: {description: The generation of the spec that this status refers to., type: integer, format: int64}
              phase:
                description: Succeeded and Failed are final.
                type: string
                enum: [Queued, Running, Succeeded, Failed]
              reason: {description: "Why it waits or has failed, as one word for programs.", type: string}
              message: {description: "The same, for people.", type: string}
              attempts: {description: How many attempts have been started., type: integer}
              pool: {description: The Pool that took it., type: string}
              instance: {description: The name of the pod., type: string}
              instanceUID: {description: That pod's UID., type: string}
              restarts: {description: How often the pod's containers had restarted when the attempt began., type: integer}
              containers: {description: "The app containers that the attempt began in, as NAME=ID.", type: string}
              epoch: {description: The epoch of the key's binding; 0 without a key., type: integer, format: int64}
              location: {description: The path that Berth polls since the handler answered 202., type: string}
              result: {description: "The last 16 KiB of the response body or standard output, as valid UTF-8.", type: string}
              resultTruncated: {description: Whether the start of the result was cut off., type: boolean}
              stderr: {description: "The last 16 KiB of standard error, as valid UTF-8.", type: string}
              stderrTruncated: {description: Whether the start of stderr was cut off., type: boolean}
              exitCode: {description: The exit code of an exec that ended by itself., type: integer}
              httpStatus: {description: The status of an HTTP handler's final answer., type: integer}
              startedAt: {description: When the attempt began., type: string, format: date-time}
              finishedAt: {description: When the Task succeeded or failed for good., type: string, format: date-time}
              retryAt: {description: When the next attempt may begin., type: string, format: date-time}
              conditions:
                description: Complete and Failed, and Scheduled, which is false while something keeps the Task from starting.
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
