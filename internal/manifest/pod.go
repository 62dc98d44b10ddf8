package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tokenpace/tokenpace/deploy/kubernetes"
	"github.com/tokenpace/tokenpace/internal/yamledit"
)

const (
	// DefaultImage is a name for Kustomize's `images` to replace. No such image is published.
	DefaultImage = "tokenpace"
	sidecarName  = "tokenpace"

	// The sidecar's definition has these ports. A pod that uses one gets the next that is free.
	enginePort = 8481
	webPort    = 9480
	healthPort = 9481
)

// pod is one pod template that is being edited.
type pod struct {
	workload
	template *yaml.Node
	options  Options
	report   *Report
	journal  journal
}

func (p *pod) changed(format string, args ...any) {
	p.report.Changes = append(p.report.Changes, fmt.Sprintf(format, args...))
}

func (p *pod) advise(format string, args ...any) {
	p.report.Advice = append(p.report.Advice, fmt.Sprintf(format, args...))
}

func (p *pod) spec() *yaml.Node { return yamledit.Get(p.template, "spec") }

// containers lists those that keep running.
func (p *pod) containers() []*yaml.Node {
	all := slices.Clone(yamledit.Items(p.spec(), "containers"))
	for _, container := range yamledit.Items(p.spec(), "initContainers") {
		if yamledit.Value(container, "restartPolicy") == "Always" {
			all = append(all, container)
		}
	}
	return all
}

func (p *pod) inject() error {
	if sidecar := named(p.containers(), sidecarName); sidecar != nil {
		return p.update(sidecar)
	}
	l, err := p.findEngine()
	if err != nil {
		return err
	}
	public, err := l.publicPort(p.annotation(p.template, portAnnotation))
	if err != nil {
		return err
	}
	listenHost, upstreamHost, err := l.hosts(len(p.containers()) == 1)
	if err != nil {
		return err
	}
	private := p.freePort(enginePort, public)
	web := p.freePort(webPort, public, healthPort)
	health := p.freePort(healthPort, public, web)
	upstream := "http://" + net.JoinHostPort(upstreamHost, strconv.Itoa(private))
	env := map[string]string{
		"TOKENPACE_LISTEN": net.JoinHostPort(listenHost, strconv.Itoa(public)), "TOKENPACE_UPSTREAM": upstream,
		"TOKENPACE_WEB_LISTEN_ADDRESS": fmt.Sprint(":", web), "TOKENPACE_WEB_HEALTH_ADDRESS": fmt.Sprint(":", health),
	}
	if p.name != "" {
		env["TOKENPACE_BASELINE_ID"] = p.name
	}
	p.report.Summary = fmt.Sprintf("added the sidecar in front of %s, in container %s", l.name, yamledit.Value(l.container, "name"))
	p.changed("the sidecar takes port %d, and the engine moves to %d; the status page and metrics are on %d", public, private, web)

	publicName := yamledit.Value(l.declaredPort(public), "name")
	entry, engineName := p.handOverPort(l, public, private)
	if err := errors.Join(p.repointProbes(l, publicName, public, engineName), p.allowPort(public)); err != nil {
		return err
	}
	flags, gauges := p.turnOnGauges(l)
	if gauges {
		env["TOKENPACE_UPSTREAM_METRICS_URL"] = upstream + l.metricsPath
	}
	p.movePort(l, public, private, append(flags, p.setDrain(l)...))
	if l.cacheFlag != "" && !l.has(l.cacheFlag) {
		p.advise("add %s to the engine: without cached-token counts, a fall in cache hits can read as contention", l.cacheFlag)
	}
	if publicName != "" && entry != nil {
		p.advise("give Services the numeric targetPort %d, not the name %s: "+
			"Kubernetes before 1.33 and some load balancer controllers miss named ports on a native sidecar", public, publicName)
	}
	return p.addSidecar(l, env, entry, web, health)
}

func (p *pod) findEngine() (*launch, error) {
	annotated := p.annotation(p.template, containerAnnotation)
	if chosen := named(p.containers(), cmp.Or(annotated, p.options.Container)); chosen != nil {
		l, err := findLaunch(chosen)
		if l == nil {
			other := &launch{engine: otherEngine(), container: chosen, args: commandWords(chosen)}
			if scriptOf(other.args) != nil {
				return nil, cmp.Or(err, errors.New("the port is hidden in a script that starts no known engine"))
			}
			l = other
		}
		return l, l.checkServesPlainHTTP()
	} else if annotated != "" && p.kind != "LeaderWorkerSet" {
		return nil, fmt.Errorf("%s names the container %s, which the pod does not have", containerAnnotation, annotated)
	}

	var found []*launch
	var doubt error
	for _, container := range p.containers() {
		l, err := findLaunch(container)
		doubt = cmp.Or(doubt, err)
		if l != nil {
			found = append(found, l)
		}
	}
	switch len(found) {
	case 0:
		return nil, cmp.Or(doubt,
			error(skip("no container runs a known engine; --container or the annotation "+containerAnnotation+" can name one")))
	case 1:
		return found[0], found[0].checkServesPlainHTTP()
	}
	return nil, fmt.Errorf("containers %s and %s both run an engine; choose one with --container or the annotation %s",
		yamledit.Value(found[0].container, "name"), yamledit.Value(found[1].container, "name"), containerAnnotation)
}

// allowPort lets the sidecar, which is not root, listen on a port below 1024.
func (p *pod) allowPort(port int) error {
	const sysctl, firstUnprivileged = "net.ipv4.ip_unprivileged_port_start", 1024
	onHost := yamledit.Value(p.spec(), "hostNetwork") == "true"
	if onHost {
		p.advise("the pod is on the node's network, where the ports above must be free, and are open to all who reach the node")
	}
	if port >= firstUnprivileged {
		return nil
	}
	if onHost {
		return fmt.Errorf("the sidecar is not root, and so cannot listen on port %d of the node's network", port)
	}
	setting := named(yamledit.Items(p.spec(), "securityContext", "sysctls"), sysctl)
	if setting == nil {
		p.journal.append(p.journal.mapping(p.spec(), "securityContext"), "sysctls", envEntry(sysctl, strconv.Itoa(port)))
	} else if start, _ := strconv.Atoi(yamledit.Value(setting, "value")); start > port {
		p.journal.put(setting, "value", yamledit.String(strconv.Itoa(port)))
	}
	p.changed("the sysctl %s lets the sidecar listen on port %d without root", sysctl, port)
	return nil
}

// turnOnGauges returns the flags that the engine needs to show its queue, and whether the sidecar should read it.
func (p *pod) turnOnGauges(l *launch) (flags []string, read bool) {
	switch {
	case l.metricsPath == "":
		return nil, false
	case l.has("--disable-log-stats"):
		p.advise("remove --disable-log-stats, then remove and add the sidecar: that flag hides the engine's queue")
		return nil, false
	case l.name == llamaCpp && l.has("--sleep-idle-seconds", "--models-dir", "--models-preset"):
		p.advise("the engine's gauges are left off: reading them would keep it awake, or load its models")
		return nil, false
	case l.name == llamaCpp && (l.has("--api-key", "--api-key-file") || l.variable("LLAMA_API_KEY") != nil):
		p.advise("the engine's gauges are left off: it shows them only to those who have its API key")
		return nil, false
	case l.metricsFlag != "" && !l.has(l.metricsFlag):
		flags = append(flags, l.metricsFlag)
		p.changed("the engine gets %s", l.metricsFlag)
	}
	p.changed("the sidecar reads the engine's gauges")
	if l.name == sgLang && l.variable("SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION") == nil {
		p.advise("set SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=false on the engine: otherwise each health check generates a token")
	}
	return flags, true
}

// setDrain lets streams finish when the pod stops, and returns the flags for that.
// The sidecar cannot do it, as it is stopped after the engine.
func (p *pod) setDrain(l *launch) (flags []string) {
	// In seconds: for routers to notice, for streams to end, and for both containers to exit.
	const notice, streams, exit = 15, 120, 15
	const timeoutFlag = "--shutdown-timeout"
	timeout, _ := strconv.Atoi(l.value(timeoutFlag))
	switch {
	case l.script != nil:
		// The signal goes to the shell.
		timeout = 0
	case l.drains:
		timeout = streams
	case l.name == vLLM && !l.has(timeoutFlag) && hasShutdownTimeout(yamledit.Value(l.container, "image")):
		timeout = streams
		flags = []string{fmt.Sprint(timeoutFlag, "=", streams)}
		p.changed("the engine gets %s", flags[0])
	case l.name == vLLM && timeout == 0:
		p.advise("on vLLM 0.18 or later, add %s=%d to the engine, then remove and add the sidecar: "+
			"a pod then stops as soon as its streams end", timeoutFlag, streams)
	}
	wait := notice
	if timeout == 0 {
		wait = streams
	}
	if hook := yamledit.Get(l.container, "lifecycle", "preStop"); yamledit.IsNull(hook) {
		sleep := yamledit.Mapping(yamledit.String("sleep"), yamledit.Mapping(yamledit.String("seconds"), yamledit.Int(wait)))
		p.journal.put(p.journal.mapping(l.container, "lifecycle"), "preStop", sleep)
		p.changed("the engine waits %d s before it stops, so that no stream is cut", wait)
	} else {
		own, _ := strconv.Atoi(yamledit.Value(hook, "sleep", "seconds"))
		p.advise("the engine keeps its own preStop hook, which should last at least %d s for no stream to be cut", wait)
		wait = max(wait, own)
	}
	const graceKey = "terminationGracePeriodSeconds"
	if grace, _ := strconv.Atoi(yamledit.Value(p.spec(), graceKey)); grace < wait+timeout+exit {
		p.journal.put(p.spec(), graceKey, yamledit.Int(wait+timeout+exit))
		p.changed("%s is %d", graceKey, wait+timeout+exit)
	}
	return flags
}

func (p *pod) addSidecar(l *launch, env map[string]string, publicPort *yaml.Node, web, health int) error {
	stream, err := yamledit.Parse(kubernetes.Sidecar)
	if err != nil {
		return err
	}
	addition := yamledit.Get(stream.Documents[0].Content[0], "spec", "template")
	yamledit.Walk(addition, func(node *yaml.Node) { node.HeadComment, node.LineComment, node.FootComment = "", "", "" })
	sidecar := yamledit.Items(addition, "spec", "initContainers")[0]
	ports := yamledit.Items(sidecar, "ports")
	set(ports[1], "containerPort", yamledit.Int(web))
	set(ports[2], "containerPort", yamledit.Int(health))
	if publicPort != nil {
		ports[0] = publicPort
	} else {
		yamledit.Delete(yamledit.Get(sidecar, "ports"), ports[0])
	}
	maps.Copy(env, p.options.Env)
	configure(sidecar, p.options.Image, env)
	if p.options.Image == "" {
		p.advise("give --image: no image named %s is published, so the pod cannot start until you replace that name", DefaultImage)
	}

	// After the init containers that run to their end, but before an engine that is a native sidecar itself.
	if at := slices.Index(yamledit.Items(p.spec(), "initContainers"), l.container); at >= 0 {
		p.journal.insert(yamledit.Get(p.spec(), "initContainers"), at, sidecar)
	} else {
		p.journal.append(p.spec(), "initContainers", sidecar)
	}
	for _, volume := range yamledit.Items(addition, "spec", "volumes") {
		if name := yamledit.Value(volume, "name"); named(yamledit.Items(p.spec(), "volumes"), name) != nil {
			return fmt.Errorf("the pod has a volume named %s of its own", name)
		}
		p.journal.append(p.spec(), "volumes", volume)
	}
	metadata := p.journal.mapping(p.template, "metadata")
	for label := range slices.Chunk(yamledit.Get(addition, "metadata", "labels").Content, 2) {
		name, value := label[0].Value, label[1].Value
		if own := yamledit.Value(metadata, "labels", name); own != "" && own != value {
			return fmt.Errorf("the pod has the label %s=%s, where the sidecar needs %s", name, own, value)
		}
		p.journal.put(p.journal.mapping(metadata, "labels"), name, label[1])
	}
	return p.journal.save()
}

// update changes only what the options ask for, so that settings made by hand stay.
func (p *pod) update(sidecar *yaml.Node) error {
	if !slices.Contains(yamledit.Items(p.spec(), "initContainers"), sidecar) {
		return skip("it runs tokenpace itself")
	}
	p.report.Outcome, p.report.Summary = UpToDate, "has the sidecar already"
	if changed := configure(sidecar, p.options.Image, p.options.Env); len(changed) > 0 {
		p.report.Outcome = Changed
		p.changed("set its %s", strings.Join(changed, ", "))
	}
	return nil
}

// configure needs no journal, as the sidecar is removed whole. It names what differed.
func configure(sidecar *yaml.Node, image string, env map[string]string) (changed []string) {
	if image != "" && image != yamledit.Value(sidecar, "image") {
		set(sidecar, "image", yamledit.String(image))
		changed = append(changed, "image")
	}
	if yamledit.IsNull(yamledit.Get(sidecar, "env")) && len(env) > 0 {
		set(sidecar, "env", yamledit.Sequence())
	}
	list := yamledit.Get(sidecar, "env")
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch variable := named(list.Content, name); {
		case variable == nil:
			list.Content = append(list.Content, envEntry(name, env[name]))
		case yamledit.Value(variable, "value") != env[name]:
			yamledit.Assign(variable, envEntry(name, env[name]))
		default:
			continue
		}
		changed = append(changed, name)
	}
	return changed
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if present := yamledit.Get(mapping, key); present != nil {
		yamledit.Assign(present, value)
	} else {
		mapping.Content = append(mapping.Content, yamledit.String(key), value)
	}
}
