# One more vLLM pod, with the sidecar, behind the existing Service. Nothing that
# already runs is changed, and `kubectl delete -k` on this directory ends the trial.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../vllm
nameSuffix: -tokenpace
replicas:
  - {name: vllm, count: 1}
labels:
  - pairs: {tokenpace: sidecar}
    includeSelectors: true
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Service
      metadata:
        name: vllm
