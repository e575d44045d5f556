apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: activityrecords.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names: {kind: ActivityRecord, listKind: ActivityRecordList, plural: activityrecords, singular: activityrecord}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Keys, type: integer, jsonPath: .spec.keys}
    - {name: Expires, type: string, jsonPath: .spec.expiresAt}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: >-
          An ActivityRecord is how a gateway with `--batch-activity` keeps many keys awake with one write. It is internal
          to Berth. Deleting one can close its keys early.
        type: object
        required: [spec]
        properties:
          spec:
            description: The record.
            type: object
            required: [expiresAt, entries]
            properties:
              expiresAt: {description: When its last entry expires. The controller then deletes it., type: string, format: date-time}
              keys: {description: How many entries it has., type: integer}
              entries:
                description: >-
                  20 bytes for each key, in base64. The first 8 are from the SHA-256 of its KeyedResource's UID. Then come
                  its last activity and its expiry, each as Unix milliseconds in 6 bytes, the highest first.
                type: string
                maxLength: 262144
