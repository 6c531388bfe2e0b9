package gitops_test

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/yaml"
)

// settings is the data of an argocd-cm to which the Kustomize component has been applied.
var settings = sync.OnceValue(func() map[string]string {
	var configMap corev1.ConfigMap
	Expect(yaml.UnmarshalStrict(run("kubectl", "kustomize", "testdata/argocd"), &configMap)).To(Succeed())
	return configMap.Data
})

func setting(kind string, object runtime.Object) string {
	GinkgoHelper()
	gvk := object.GetObjectKind().GroupVersionKind()
	key := fmt.Sprintf("resource.customizations.%s.%s_%s", kind, gvk.Group, gvk.Kind)
	Expect(settings()).To(HaveKey(key))
	return settings()[key]
}

// evaluate runs a script as Argo CD runs those in argocd-cm: with the package, base and table libraries, and
// without string and math. Argo CD also offers os.time and os.date, which our scripts do without.
func evaluate[Result any](script string, object runtime.Object, params map[string]string) (result Result, err error) {
	GinkgoHelper()
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenPackage, lua.OpenBase, lua.OpenTable} {
		Expect(state.CallByParam(lua.P{Fn: state.NewFunction(open), Protect: true})).To(Succeed())
	}
	obj, err := luajson.Decode(state, must(json.Marshal(object)))
	Expect(err).NotTo(HaveOccurred())
	state.SetGlobal("obj", obj)
	actionParams := state.NewTable()
	for name, value := range params {
		actionParams.RawSetString(name, lua.LString(value))
	}
	state.SetGlobal("actionParams", actionParams)
	if err := state.DoString(script); err != nil {
		return result, err
	}
	return result, yaml.UnmarshalStrict(must(luajson.Encode(state.Get(-1))), &result)
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

type health struct{ Status, Message string }

func healthOf(object runtime.Object) health {
	GinkgoHelper()
	return must(evaluate[health](setting("health", object), object, nil))
}

type actions struct {
	Discovery   string `json:"discovery.lua"`
	Definitions []struct {
		Name   string `json:"name"`
		Script string `json:"action.lua"`
	} `json:"definitions"`
}

// scripts returns the discovery script of the object's kind, and its actions' scripts by name.
func scripts(object runtime.Object) (string, map[string]string) {
	GinkgoHelper()
	var all actions
	Expect(yaml.UnmarshalStrict([]byte(setting("actions", object)), &all)).To(Succeed())
	byName := map[string]string{}
	for _, definition := range all.Definitions {
		byName[definition.Name] = definition.Script
	}
	return all.Discovery, byName
}

// enabled lists the actions that Argo CD lets a user click.
func enabled(object runtime.Object) []string {
	GinkgoHelper()
	type offer struct {
		Disabled  bool
		IconClass string
		Params    []struct{ Name string }
	}
	discovery, defined := scripts(object)
	var names []string
	for name, action := range must(evaluate[map[string]offer](discovery, object, nil)) {
		Expect(defined).To(HaveKey(name))
		if !action.Disabled {
			names = append(names, name)
		}
	}
	return names
}

func act[Object runtime.Object](name string, object Object, params map[string]string) (Object, error) {
	GinkgoHelper()
	_, defined := scripts(object)
	Expect(defined).To(HaveKey(name))
	return evaluate[Object](defined[name], object, params)
}

var _ = Describe("Argo CD's settings", func() {
	It("are the same as Helm values and as a component, which keeps the ConfigMap's other keys", func() {
		var values struct {
			Configs struct{ CM map[string]string }
		}
		Expect(yaml.UnmarshalStrict(must(os.ReadFile("../../config/argocd/values.yaml")), &values)).To(Succeed())
		values.Configs.CM["url"] = "https://argocd.example.com"
		Expect(values.Configs.CM).To(Equal(settings()))
	})
})
