# The claims that version 0.2.0 left for a sleeping key, an open key and a spare. Never edit this: add a file.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: web-8tvd8rwv8f
  uid: 0b0d5e54-5a3b-4a0e-9d0c-3f6a1f0f7a11
  labels:
    berth.dev/pool: web
    berth.dev/key-hash: fa1a3f4dd01ddc70aff3f5af1f3f2713
  annotations:
    berth.dev/key: Ann Lée
    berth.dev/closed-at: "2026-12-29T22:12:44.120Z"
    berth.dev/closed-for: 0b0d5e54-5a3b-4a0e-9d0c-3f6a1f0f7a11.web.fa1a3f4dd01ddc70aff3f5af1f3f2713
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: web-rlr9v4zjmp
  uid: 6c1f8a52-90f1-4d55-8a35-0b9f7f3c2e22
  labels:
    berth.dev/pool: web
    berth.dev/key-hash: 81b637d8fcd2c6da6359e6963113a117
  annotations:
    berth.dev/key: bob
    berth.dev/woken-for: 4f0c7d1e-2a6b-4c59-b1f3-7e8d9a0b1c33.0
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: web-xxsvcrwm8t
  uid: d3a9b7c4-1e25-4f68-9c07-5a4b3c2d1e44
  labels:
    berth.dev/pool: web
    berth.dev/spare-of: 89c31481-e936-43f8-aa4b-3a606da03136
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
