apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
components:
  - ../../sidecar
patches:
  - path: behind-sidecar.yaml
images:
  # The image that you built from deploy/Dockerfile.
  - {name: tokenpace, newName: registry.example.com/tokenpace, newTag: dev}
