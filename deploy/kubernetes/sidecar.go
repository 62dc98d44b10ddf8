// Package kubernetes gives `tokenpace inject` the sidecar that the Kustomize component adds.
package kubernetes

import _ "embed"

// Sidecar is a Deployment that holds only what the sidecar adds to a pod.
//
//go:embed sidecar/add/sidecar.yaml
var Sidecar string
