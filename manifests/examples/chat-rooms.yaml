# Chat rooms over WebSocket, fifty to a pod, each open only to holders of a token for that room.
# The app is examples/rooms: hack/image --target rooms. docs/guides/rooms.md has the steps.
#   ws://GATEWAY/NAMESPACE/rooms/lobby/?berth_token=TOKEN
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: rooms
spec:
  template:
    spec:
      containers:
      - name: rooms
        image: berth-rooms:dev
        readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1}
  port: 8080
  reuse: true
  scaling:
    minInstances: 1
  keys:
    perInstance: 50
    idleTimeout: 5m
    construct: {http: {path: /construct, port: 8081}}
    close: {http: {path: /close, port: 8081}}
    idleCheck: {http: {path: /idle-check, port: 8081}}
  gateway:
    key: {from: Path}
    auth:
      mode: Token
      publicKeys:
      - pem: | # replace this with your own: its private key was thrown away
          -----BEGIN PUBLIC KEY-----
          MCowBQYDK2VwAyEAm16HLsbkntsbFKLXpi1hNsgdodO1kmQomXoMV3f6MFU=
          -----END PUBLIC KEY-----
---
# Other rooms are made by their first request. This one is declared, to give construct a payload.
apiVersion: berth.dev/v1alpha1
kind: KeyedResource
metadata:
  name: rooms.lobby
spec:
  pool: rooms
  key: lobby
  payload: Say hello
