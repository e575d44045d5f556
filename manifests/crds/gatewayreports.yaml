apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayreports.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names: {kind: GatewayReport, listKind: GatewayReportList, plural: gatewayreports, singular: gatewayreport}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Heartbeat, type: date, jsonPath: .spec.heartbeat}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          A GatewayReport is how one gateway tells the controller about its load and the instances that it uses. It is
          internal to Berth.
        type: object
        required: [spec]
        properties:
          spec:
            description: The report.
            type: object
            properties:
              namespace: {description: The only namespace that the gateway watches. Empty for all., type: string}
              podVersion: {description: The resourceVersion that its cache of pods has reached., type: string}
              heartbeat: {description: When it wrote this., type: string, format: date-time}
              draining:
                description: The UIDs of draining instances that it still uses.
                type: array
                items: {type: string}
              bindings:
                description: >-
                  The bindings on leaving pods that still have a request, socket or stream open at the gateway. A
                  gateway that does not hold the keys of a leaving pod omits this field.
                type: array
                items:
                  type: object
                  required: [uid, epoch]
                  properties:
                    uid: {description: The pod's UID., type: string}
                    epoch: {description: The binding's epoch., type: integer, format: int64}
              batchesActivity:
                description: Whether the gateway writes ActivityRecords. A leader that cannot read them then closes no key as idle.
                type: boolean
              failing:
                description: The UIDs of instances that fail the gateway's connections while other instances succeed.
                type: array
                items: {type: string}
              pools:
                description: The pools that have traffic.
                type: array
                items:
                  type: object
                  required: [namespace, name]
                  properties:
                    namespace: {description: The pool's namespace., type: string}
                    name: {description: The pool's name., type: string}
                    since: {description: "When these counters began, in Unix milliseconds.", type: integer, format: int64}
                    finished: {description: Requests finished since then., type: integer, format: int64}
                    timed: {description: "Those of them whose duration counts, unlike sockets and streams.", type: integer, format: int64}
                    durationSum: {description: "The sum of their durations, in seconds.", type: number}
                    durationSquares: {description: The sum of the squares of their durations., type: number}
                    inFlight: {description: Requests at instances now., type: integer}
                    held: {description: Requests waiting for an instance now., type: integer}
                    instances:
                      description: The instances that have requests in flight.
                      type: array
                      items:
                        type: object
                        required: [uid]
                        properties:
                          uid: {description: The pod's UID., type: string}
                          inFlight: {description: Its requests in flight., type: integer}
