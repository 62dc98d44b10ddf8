package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokenpace/tokenpace/e2e/harness"
)

// deployCluster is a real API server, with no nodes. Its default namespace is at the restricted level.
type deployCluster struct{ kubeconfig string }

func deployStartCluster(t *testing.T) deployCluster {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Check(t, err)
	keyFile := harness.WriteFile(t, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))

	store := "http://" + harness.FreeAddr(t)
	peer := "http://" + harness.FreeAddr(t)
	harness.Start(t, harness.Command{Name: "etcd", Args: []string{
		"--data-dir", t.TempDir(), "--unsafe-no-fsync", "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}}).AwaitOK(store + "/health")

	addr := harness.FreeAddr(t)
	certs := t.TempDir()
	token := rand.Text()
	host, port, _ := net.SplitHostPort(addr)
	server := harness.Start(t, harness.Command{Name: "kube-apiserver", Args: []string{
		"--etcd-servers", store, "--bind-address", host, "--advertise-address", host, "--secure-port", port, "--cert-dir", certs,
		"--permit-address-sharing", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--token-auth-file", harness.WriteFile(t, "tokens.csv", token+",test,test,system:masters\n"),
		"--service-account-issuer=test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
	}})
	cluster := deployCluster{harness.WriteFile(t, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: test, user: {token: %s}}]
`, addr, filepath.Join(certs, "apiserver.crt"), token))}
	for _, args := range [][]string{
		{"get", "--raw", "/readyz"},
		{"label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted"},
	} {
		server.Await(func() error {
			output, code := harness.Run(t, cluster.command(args...))
			return harness.Want(code == 0, "kubectl %v: %s", args, output)
		})
	}
	return cluster
}

// command fails on any warning, which is how Pod Security objects to a Deployment.
func (c deployCluster) command(args ...string) harness.Command {
	return harness.Command{Name: "kubectl", Args: append([]string{
		"--kubeconfig", c.kubeconfig, "--cache-dir", filepath.Dir(c.kubeconfig), "--warnings-as-errors",
	}, args...)}
}

func (c deployCluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return deployOutput(t, c.command(args...))
}

func (c deployCluster) apply(t *testing.T, manifests string, flags ...string) {
	t.Helper()
	c.kubectl(t, append([]string{"apply", "--validate=strict", "-f", harness.WriteFile(t, "manifests.yaml", manifests)}, flags...)...)
}

// addOperatorKinds defines the operators' kinds with open schemas.
// deployParse checks the fields of the Prometheus Operator's, against its own types.
func (c deployCluster) addOperatorKinds(t *testing.T) {
	var definitions string
	for kind, apiVersion := range map[string]string{
		"PodMonitor": "monitoring.coreos.com/v1", "PrometheusRule": "monitoring.coreos.com/v1", "AlertmanagerConfig": "monitoring.coreos.com/v1alpha1",
		"LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
	} {
		group, version, _ := strings.Cut(apiVersion, "/")
		definitions += fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[4]s}
spec:
  group: %[4]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[2]s}
  versions:
    - {name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, strings.ToLower(kind)+"s", kind, version, group)
	}
	c.apply(t, definitions)
	harness.Eventually(t, func() error {
		output, code := harness.Run(t, c.command("get", "podmonitors,prometheusrules,alertmanagerconfigs,leaderworkersets"))
		return harness.Want(code == 0, "%s", output)
	})
}

func TestKubernetesAcceptsTheManifests(t *testing.T) {
	t.Parallel()
	cluster := deployStartCluster(t)
	cluster.addOperatorKinds(t)
	spec := func(t *testing.T, name string) string {
		return cluster.kubectl(t, "get", "deployment/"+name, "service/"+name, "-o", "jsonpath={.items[*].spec}")
	}

	t.Run("the restricted level is in force", func(t *testing.T) {
		loose := strings.ReplaceAll(deployKustomize(t, deployExample("vllm")), "allowPrivilegeEscalation: false", "allowPrivilegeEscalation: true")
		harness.Eventually(t, func() error {
			output, code := harness.Run(t, cluster.command("apply", "--dry-run=server", "-f", harness.WriteFile(t, "loose.yaml", loose)))
			return harness.Want(code != 0 && strings.Contains(output, `PodSecurity "restricted`), "accepted: %s", output)
		})
	})
	for name, flags := range deployChartCases() {
		t.Run("chart as "+name, func(t *testing.T) {
			cluster.apply(t, deployHelm(t, flags...), "--dry-run=server")
		})
	}
	for _, engine := range []string{"vllm", "sglang", "ollama"} {
		t.Run("add and remove the sidecar of "+engine, func(t *testing.T) {
			base := deployKustomize(t, deployExample(engine, "base"))
			cluster.apply(t, base)
			before := spec(t, engine)
			cluster.apply(t, deployKustomize(t, deployExample(engine)))
			if !strings.Contains(spec(t, engine), `"name":"tokenpace"`) {
				t.Error("no sidecar was added")
			}
			cluster.apply(t, base)
			if after := spec(t, engine); after != before {
				t.Errorf("before:\n%s\nafter removal:\n%s", before, after)
			}
		})
	}
	t.Run("inject", func(t *testing.T) { deployCheckInject(t, cluster) })
	t.Run("the autoscaler", func(t *testing.T) {
		cluster.apply(t, deployRead(t, deployPath("kubernetes/autoscaling/hpa.yaml")), "--dry-run=server")
	})
	t.Run("a trial on one replica leaves the rest alone", func(t *testing.T) {
		cluster.apply(t, deployKustomize(t, deployExample("vllm", "base")))
		before := spec(t, "vllm")
		cluster.apply(t, deployKustomize(t, deployExample("vllm-one-replica")))
		if got := cluster.kubectl(t, "get", "deployment/vllm-tokenpace", "-o", "jsonpath={.spec.replicas} {.spec.template.metadata.labels.app}"); got != "1 vllm" {
			t.Errorf("got %q, want one replica with the label that the Service selects", got)
		}
		cluster.kubectl(t, "delete", "-k", deployExample("vllm-one-replica"))
		if after := spec(t, "vllm"); after != before {
			t.Errorf("before:\n%s\nafter the trial:\n%s", before, after)
		}
	})
}
