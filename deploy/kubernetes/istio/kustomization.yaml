# Lets a Prometheus outside the mesh scrape the sidecar under strict mutual TLS, by
# taking port 9480 out of the mesh. Inference traffic stays in. For Istio's sidecar mode.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        template:
          metadata:
            annotations:
              traffic.sidecar.istio.io/excludeInboundPorts: "9480"
