package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
)

// printed has the JSON values that the plugin prints, by command: the steps of a history, or the lines of a log.
type printed map[string][]json.RawMessage

// printedValue is one line of a fixture's printed.jsonl.
type printedValue struct {
	Command string          `json:"command"`
	Value   json.RawMessage `json:"value"`
}

// printedOf asks the plugin for every history and every log of a fixture's work.
func printedOf(s *harness.Space) printed {
	GinkgoHelper()
	s.ReaderToken() // This waits until the manager has made the account that the plugin reads with.
	flags := []string{"-o", "json", "--namespace", s.Name, "--kubeconfig", pluginConfig()}
	plugin := func(command string) *bytes.Buffer {
		streams, _, out, errOut := genericiooptions.NewTestIOStreams()
		code := cli.Run(context.Background(), append(strings.Fields(command), flags...), streams)
		Expect(code).To(BeZero(), "%s: %s", command, errOut)
		return out
	}
	all := printed{}
	for _, root := range []string{"wf", "failed", "cancelled", "note", "after"} {
		var steps []json.RawMessage
		Expect(json.Unmarshal(plugin("history "+root).Bytes(), &steps)).To(Succeed())
		all["history "+root] = steps
	}
	for task := range halfWay {
		command := "logs " + task
		for line := range bytes.Lines(plugin(command).Bytes()) {
			all[command] = append(all[command], line)
		}
	}
	return all
}

func (p printed) encode() []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	for _, command := range slices.Sorted(maps.Keys(p)) {
		for _, value := range p[command] {
			Expect(encoder.Encode(printedValue{command, value})).To(Succeed())
		}
	}
	return out.Bytes()
}

func readPrinted(dir string) printed {
	all := printed{}
	for line := range bytes.Lines(succeeded(os.ReadFile(filepath.Join(dir, "printed.jsonl")))) {
		var one printedValue
		Expect(json.Unmarshal(line, &one)).To(Succeed())
		all[one.Command] = append(all[one.Command], one.Value)
	}
	return all
}

func gatewayCA() []byte {
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: "belay-system", Name: "belay-gateway-ca"}
	Expect(local.Client.Get(context.Background(), key, &secret)).To(Succeed())
	return secret.Data[corev1.TLSCertKey]
}

// pluginConfig returns a kubeconfig for the plugin. The API server of envtest has no network for Services, so a
// proxy in front of it passes on what is meant for the gateway.
func pluginConfig() string { return pluginConfigFor(local.GatewayURL) }

// pluginConfigFor is pluginConfig for the gateway of any manager.
func pluginConfigFor(gatewayURL string) string {
	const service = "/api/v1/namespaces/belay-system/services/https:belay-gateway:443/proxy"
	apiServer := httputil.NewSingleHostReverseProxy(succeeded(url.Parse(local.Config.Host)))
	apiServer.Transport = succeeded(rest.TransportFor(local.Config))
	gateway := httputil.NewSingleHostReverseProxy(succeeded(url.Parse(gatewayURL)))
	gateway.Transport = succeeded(protocol.NewClient(local.GatewayURL, gatewayCA(), "")).Transport
	routes := http.NewServeMux()
	routes.Handle("/", apiServer)
	routeCopyPods(routes, apiServer)
	routes.Handle(service+"/", http.StripPrefix(service, gateway))
	front := httptest.NewServer(routes)
	DeferCleanup(front.Close)

	file := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	config := `{apiVersion: v1, kind: Config, current-context: local,
  contexts: [{name: local, context: {cluster: local}}],
  clusters: [{name: local, cluster: {server: "` + front.URL + `"}}]}`
	Expect(os.WriteFile(file, []byte("---\n"+config), 0o600)).To(Succeed())
	return file
}
