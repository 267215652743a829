// Prints what Kubernetes' programs can be told, taken from their own flag sets, types and registries.
// It is built against each version's go.mod in turn.
package main

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	audit "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	_ "k8s.io/component-base/logs/json/register"
	proxyconfig "k8s.io/kube-proxy/config/v1alpha1"
	schedulerconfig "k8s.io/kube-scheduler/config/v1"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
	controllers "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	proxy "k8s.io/kubernetes/cmd/kube-proxy/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
	_ "k8s.io/kubernetes/cmd/kubelet/app"
	kubelet "k8s.io/kubernetes/cmd/kubelet/app/options"
	"k8s.io/kubernetes/pkg/controlplane"
	admission "k8s.io/kubernetes/pkg/kubeapiserver/options"
	kubeletscheme "k8s.io/kubernetes/pkg/kubelet/apis/config/scheme"
	proxyscheme "k8s.io/kubernetes/pkg/proxy/apis/config/scheme"
	schedulerscheme "k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	eventlimit "k8s.io/kubernetes/plugin/pkg/admission/eventratelimit/apis/eventratelimit/v1alpha1"
	podsecurity "k8s.io/pod-security-admission/admission/api/v1"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The types that read JSON in a way of their own.
var readers = map[string]string{
	"Duration": "duration", "TimeOrMetaDuration": "nanoseconds", "Quantity": "quantity", "QuantityValue": "quantity",
	"Time": "string", "RawExtension": "any", "ObjectMeta": "any",
}

// A struct is a map of its fields, a map has the one key "*", and a list has one item.
// A pointer's name ends in "?". In any other field, zero is as good as absent.
func shape(t reflect.Type) any {
	if name, found := readers[t.Name()]; found {
		return name
	}
	switch t.Kind() {
	case reflect.Pointer:
		if name, isScalar := shape(t.Elem()).(string); isScalar {
			return name + "?"
		}
		return shape(t.Elem())
	case reflect.Map:
		return object{"*": shape(t.Elem())}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "base64"
		}
		return []any{shape(t.Elem())}
	case reflect.Struct:
		fields := object{}
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "" && name != "-" && (len(field.Index) == 1 || isInline(t.Field(field.Index[0]))) {
				fields[name] = shape(field.Type)
			}
		}
		return fields
	}
	return t.Kind().String()
}

func isInline(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name == ""
}

func plain(value any) (result object) {
	must(0, json.Unmarshal(must(json.Marshal(value)), &result))
	return result
}

func file(scheme *runtime.Scheme, empty runtime.Object) object {
	scheme.Default(empty)
	return object{"fields": shape(reflect.TypeOf(empty)), "defaults": plain(empty)}
}

func flags(set *pflag.FlagSet) map[string]object {
	found := map[string]object{}
	set.VisitAll(func(flag *pflag.Flag) {
		found[flag.Name] = object{"type": flag.Value.Type(), "default": flag.DefValue}
	})
	// With these it prints something and exits, which is of no use in a service.
	delete(found, "help")
	delete(found, "version")
	return found
}

// As the programs' main functions do it.
func commandFlags(command *cobra.Command) map[string]object {
	command.SetGlobalNormalizationFunc(cliflag.WordSepNormalizeFunc)
	logs.AddFlags(command.Flags())
	return flags(command.Flags())
}

// The kubelet's flags, and a view of the configuration that they write to.
func kubeletSet() (*pflag.FlagSet, func() object) {
	set, internal := pflag.NewFlagSet("kubelet", pflag.ContinueOnError), must(kubelet.NewKubeletConfiguration())
	set.SetOutput(new(strings.Builder))
	kubelet.NewKubeletFlags().AddFlags(set)
	kubelet.AddKubeletConfigFlags(set, internal)
	kubelet.AddGlobalFlags(set)
	return set, func() object {
		scheme, _, _ := kubeletscheme.NewSchemeAndCodecs()
		var written kubeletconfig.KubeletConfiguration
		must(0, scheme.Convert(internal, &written, nil))
		return plain(written)
	}
}

// The path of the first field in which the two differ.
func difference(before, after object, fields object) []string {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if reflect.DeepEqual(before[name], after[name]) {
			continue
		}
		if inner, isStruct := fields[name].(object); isStruct && inner["*"] == nil {
			first, _ := before[name].(object)
			second, _ := after[name].(object)
			return append([]string{name}, difference(first, second, inner)...)
		}
		return []string{name}
	}
	return nil
}

// Most of the kubelet's flags set a field. Setting each shows which.
func kubeletFlags(fields object) map[string]object {
	set, _ := kubeletSet()
	found := flags(set)
	for name, flag := range found {
		for _, value := range []string{"7", "7s", "true", "false", "a=true", "a<1", "a=1", "192.0.2.1", "0:memory=1Gi"} {
			set, view := kubeletSet()
			if before := view(); set.Set(name, value) == nil {
				if path := difference(before, view(), fields); path != nil {
					flag["field"] = strings.Join(path, ".")
					break
				}
			}
		}
	}
	return found
}

func gates() object {
	found, needs := object{}, feature.DefaultMutableFeatureGate.Dependencies()
	for name, spec := range feature.DefaultMutableFeatureGate.GetAll() {
		if spec.PreRelease != featuregate.PreAlpha {
			found[string(name)] = object{
				"default": spec.Default, "locked": spec.LockToDefault, "stage": spec.PreRelease,
				"needs": append([]featuregate.Feature{}, needs[name]...),
			}
		}
	}
	return found
}

func schedulerPlugins() object {
	found, kinds := object{}, schedulerscheme.Scheme.KnownTypes(schedulerconfig.SchemeGroupVersion)
	for name := range plugins.NewInTreeRegistry() {
		found[name] = "any"
		if arguments, takesAny := kinds[name+"Args"]; takesAny {
			found[name] = shape(arguments)
		}
	}
	return found
}

func main() {
	kubeletScheme, _, _ := kubeletscheme.NewSchemeAndCodecs()
	kubeletTable := file(kubeletScheme, &kubeletconfig.KubeletConfiguration{})
	kubeletTable["flags"] = kubeletFlags(kubeletTable["fields"].(object))
	schedulerTable := file(schedulerscheme.Scheme, &schedulerconfig.KubeSchedulerConfiguration{})
	delete(schedulerTable["defaults"].(object), "profiles")
	schedulerTable["flags"] = commandFlags(scheduler.NewSchedulerCommand())
	proxyTable := file(proxyscheme.Scheme, &proxyconfig.KubeProxyConfiguration{})
	proxyTable["flags"] = commandFlags(proxy.NewProxyCommand())
	aliases := slices.Collect(maps.Keys(controllers.ControllerAliases()))
	groups := []string{}
	for version := range controlplane.DefaultAPIResourceConfigSource().GroupVersionConfigs {
		groups = append(groups, version.String())
	}

	must(0, json.NewEncoder(os.Stdout).Encode(object{
		"gates": gates(),
		"programs": object{
			"kube-apiserver":          object{"flags": commandFlags(apiserver.NewAPIServerCommand())},
			"kube-controller-manager": object{"flags": commandFlags(controllers.NewControllerManagerCommand())},
			"kube-scheduler":          schedulerTable,
			"kubelet":                 kubeletTable,
			"kube-proxy":              proxyTable,
		},
		"files": object{
			"audit":          shape(reflect.TypeFor[audit.Policy]()),
			"EventRateLimit": shape(reflect.TypeFor[eventlimit.Configuration]()),
			"PodSecurity":    shape(reflect.TypeFor[podsecurity.PodSecurityConfiguration]()),
		},
		"schedulerPlugins": schedulerPlugins(),
		"names": object{
			"admission":   slices.Sorted(slices.Values(admission.AllOrderedPlugins)),
			"apis":        slices.Sorted(slices.Values(groups)),
			"ciphers":     cliflag.TLSCipherPossibleValues(),
			"controllers": slices.Sorted(slices.Values(append(controllers.KnownControllers(), aliases...))),
			"tlsVersions": cliflag.TLSPossibleVersions(),
		},
	}))
}
