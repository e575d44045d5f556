# Sandboxes get their agent from Berth's own image, so `images` in any kustomization also changes where that is named.
images:
- kind: Deployment
  path: spec/template/metadata/annotations/berth.dev\/agent-image
