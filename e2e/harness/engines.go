package harness

import (
	"net"
	"path/filepath"

	"github.com/tokenpace/tokenpace/e2e/testmodel"
)

// ModelName is the name under which the engines serve the test model.
const ModelName = "tiny"

// Server is a running program with an HTTP port.
type Server struct {
	*Process
	// URL is http://host:port.
	URL string
}

// Model writes the test model and returns its path.
func Model(t T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), ModelName+".gguf")
	Check(t, testmodel.WriteFile(path, testmodel.DefaultSize()))
	return path
}

// LlamaServer starts llama.cpp on the test model with four slots, one compute
// thread and /metrics. Later flags win over those.
func LlamaServer(t T, flags ...string) *Server {
	t.Helper()
	addr := FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	s := &Server{URL: "http://" + addr, Process: Start(t, Command{Name: "llama-server", Args: append([]string{
		"--model", Model(t), "--alias", ModelName, "--host", host, "--port", port,
		"--parallel", "4", "--ctx-size", "16384", "--threads", "1", "--threads-http", "64", "--cache-ram", "0", "--metrics",
	}, flags...)})}
	s.AwaitOK(s.URL + "/health")
	return s
}

// Ollama starts Ollama with the test model created, on one compute thread, but not yet loaded.
func Ollama(t T, env ...string) *Server {
	t.Helper()
	addr, home := FreeAddr(t), t.TempDir()
	env = append([]string{
		"OLLAMA_HOST=" + addr, "OLLAMA_NO_CLOUD=1", "HOME=" + home, "OLLAMA_MODELS=" + filepath.Join(home, "models"),
	}, env...)
	s := &Server{URL: "http://" + addr, Process: Start(t, Command{Name: "ollama", Args: []string{"serve"}, Env: env})}
	s.AwaitOK(s.URL + "/api/version")
	modelfile := WriteFile(t, "Modelfile", "FROM "+Model(t)+"\nPARAMETER num_thread 1\n")
	if _, code := Run(t, Command{Name: "ollama", Args: []string{"create", ModelName, "-f", modelfile}, Env: env}); code != 0 {
		t.Fatalf("ollama create exited with %d", code)
	}
	return s
}
