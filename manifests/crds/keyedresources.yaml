apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: keyedresources.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: KeyedResource
    listKind: KeyedResourceList
    plural: keyedresources
    singular: keyedresource
    shortNames: [kr]
    categories: [berth]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    selectableFields: [{jsonPath: .spec.pool}, {jsonPath: .spec.key}, {jsonPath: .status.phase}]
    additionalPrinterColumns:
    - {name: Pool, type: string, jsonPath: .spec.pool}
    - {name: Key, type: string, jsonPath: .spec.key}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Instance, type: string, jsonPath: .status.instance}
    - {name: Volume, type: string, jsonPath: .status.volume}
    - {name: Epoch, type: integer, jsonPath: .status.epoch, priority: 1}
    - {name: Owner, type: string, jsonPath: .spec.sandbox.owner, priority: 1}
    - {name: Ends, type: string, jsonPath: .spec.sandbox.endAt, priority: 1}
    - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        description: >-
          A KeyedResource is one key's place on one instance of a Pool. Its name is POOL.KEY if the key is a DNS label,
          and otherwise POOL.h. followed by the first 32 hex digits of the key's SHA-256. The annotation
          berth.dev/last-active holds the time of its last activity, and anyone may renew it.
        type: object
        required: [spec]
        x-kubernetes-validations:
        - rule: >-
            self.metadata.name == self.spec.pool + '.' + self.spec.key ||
            !self.spec.key.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
          messageExpression: "'metadata.name must be ' + self.spec.pool + '.' + self.spec.key"
        properties:
          spec:
            description: Which key this is, and how it is kept.
            type: object
            required: [pool, key]
            x-kubernetes-validations:
            - rule: has(self.sandbox) == has(oldSelf.sandbox)
              fieldPath: .sandbox
              message: can be neither added nor removed
            properties:
              pool:
                description: The Pool, in this namespace. Immutable.
                type: string
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: is immutable}
              key:
                description: The key, 1 to 256 bytes of UTF-8 without control characters. Case matters. Immutable.
                type: string
                minLength: 1
                maxLength: 256
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: is immutable}
                - rule: size(bytes(self)) <= 256 && !self.matches(r'\p{Cc}')
                  message: must be at most 256 bytes, without control characters
              payload:
                description: Given to the pool's construct handler.
                type: string
                maxLength: 262144
              idleTimeout:
                description: Overrides the pool's idleTimeout for this key.
                type: string
                maxLength: 32
                x-kubernetes-validations:
                - rule: >-
                    self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                    duration(self) >= duration('1ms') && duration(self) <= duration('87600h')
                  message: must be a duration such as 250ms, 45s or 1h30m, from 1ms to 87600h
              whenIdle:
                description: >-
                  What becomes of this object once the key has closed. Release keeps it, and new activity wakes it.
                  Those that Berth creates say Delete.
                type: string
                enum: [Release, Delete]
                default: Release
              sandbox:
                description: Present if the sandbox API made this key. Its timeout then replaces `idleTimeout` and `whenIdle`.
                type: object
                required: [owner, state, startedAt, endAt]
                properties:
                  owner:
                    description: The name of the API key that made it. Immutable.
                    type: string
                    maxLength: 63
                    x-kubernetes-validations:
                    - {rule: self == oldSelf, message: is immutable}
                  state:
                    description: >-
                      What is wanted of it. Paused frees its pod and keeps its volume. Ended deletes its pod, its volume and
                      this object.
                    type: string
                    enum: [Running, Paused, Ended]
                    x-kubernetes-validations:
                    - {rule: oldSelf != 'Ended' || self == 'Ended', message: a sandbox that has ended stays so}
                  startedAt: {description: When it was created., type: string, format: date-time}
                  endAt: {description: When its timeout passes., type: string, format: date-time}
                  onTimeout:
                    description: >-
                      What happens then. One without a volume cannot pause, and ends. Resuming it sets Pause. A connect that
                      resumes it, and succeeds, puts back the value that it found.
                    type: string
                    enum: [End, Pause]
                    default: End
                  resumeOnRequest:
                    description: Whether any request resumes it when it is paused. Connecting always does.
                    type: boolean
                    default: true
                  metadata:
                    description: What its creator has noted, to find it by. It is not secret.
                    type: object
                    maxProperties: 256
                    additionalProperties: {type: string, maxLength: 8192}
                  sealedVariables:
                    description: Its commands' variables, encrypted under the Secret berth-sandboxes.
                    type: string
                    maxLength: 65536
          status:
            description: Where the key is.
            type: object
            properties:
              observedGeneration: {description: The generation of the spec that this status refers to., type: integer, format: int64}
              phase:
                description: Requests are forwarded while it is Ready. A key that needs no set-up is served a moment before that.
                type: string
                enum: [Pending, Constructing, Ready, Closing, Released]
              instance: {description: The name of the pod that holds the key., type: string}
              instanceUID: {description: That pod's UID., type: string}
              volume: {description: "The name of the key's PersistentVolumeClaim, in a Pool with keys.volume.", type: string}
              epoch: {description: Identifies the binding. Each is higher than the key's last., type: integer, format: int64}
              restarts: {description: How often the pod's containers had restarted when the key was constructed., type: integer}
              containers: {description: "The app containers that the key was constructed in, as NAME=ID.", type: string}
              containersEpoch: {description: The epoch that `containers` was recorded for., type: integer, format: int64}
              boundAt: {description: When the key got its instance., type: string, format: date-time}
              closingAt: {description: When it began to close., type: string, format: date-time}
              closedActivity: {description: Its last activity when it closed. A later one wakes it., type: string, format: date-time}
              idleCheckedAt: {description: When idleCheck or an edit last kept it open., type: string, format: date-time}
              unansweredChecks: {description: Calls of idleCheck in a row that got no answer., type: integer}
              failures: {description: Failed handler calls in a row., type: integer}
              retryAt: {description: When the next try is due after a failure., type: string, format: date-time}
              conditions:
                description: Ready, which names the cause while the key cannot be served.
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
