# Ollama without tokenpace. It stands for the manifests that you already have.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ollama.yaml
