# JupyterLab for each user, with a home directory that outlives the pod. Start the gateway with --domain=DOMAIN, and
# give each user a link with a token for their name. docs/guides/notebooks.md has the steps.
#   https://alice.jupyter.NAMESPACE.DOMAIN/lab?berth_token=TOKEN
apiVersion: berth.dev/v1alpha1
kind: Pool
metadata:
  name: jupyter
spec:
  template:
    spec:
      securityContext: {fsGroup: 100}
      containers:
      - name: lab
        image: jupyter/base-notebook:lab-4.0.7
        # The gateway checks who comes, and the pool's NetworkPolicy lets nobody else connect.
        command: [jupyter, lab, --ip=0.0.0.0, --port=8888, --no-browser, --IdentityProvider.token=]
        workingDir: /home/jovyan
        env:
        - {name: HOME, value: /home/jovyan}
        # Jupyter refuses runtime files that others can read, and fsGroup makes those on the volume so.
        - {name: JUPYTER_RUNTIME_DIR, value: /tmp/jupyter}
        volumeMounts:
        - {name: home, mountPath: /home/jovyan}
        readinessProbe: {httpGet: {path: /api, port: 8888}, periodSeconds: 2, timeoutSeconds: 10}
  port: 8888
  scaling:
    warm: {min: 1}
  keys:
    perInstance: 1
    idleTimeout: 30m
    volume:
      name: home
      claim:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
  gateway:
    route: Host
    key: {from: Subdomain}
    browser: {}
    auth:
      mode: Token
      publicKeys:
      - pem: | # replace this with your own: its private key was thrown away
          -----BEGIN PUBLIC KEY-----
          MCowBQYDK2VwAyEAm16HLsbkntsbFKLXpi1hNsgdodO1kmQomXoMV3f6MFU=
          -----END PUBLIC KEY-----
