// Prints etcd's flags and feature gates, taken from its own flag set.
package main

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/tlsutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/features"
)

type object = map[string]any

func main() {
	set := flag.NewFlagSet("etcd", flag.ContinueOnError)
	embed.NewConfig().AddFlags(set)
	flags := object{}
	set.VisitAll(func(each *flag.Flag) {
		// Such as *flag.uint64Value.
		_, kind, _ := strings.Cut(fmt.Sprintf("%T", each.Value), ".")
		flags[each.Name] = object{"type": strings.TrimSuffix(kind, "Value"), "default": each.DefValue}
	})
	gates := object{}
	for name, spec := range features.DefaultEtcdServerFeatureGates {
		gates[string(name)] = object{
			"default": spec.Default, "locked": spec.LockToDefault, "stage": spec.PreRelease, "needs": []string{},
		}
	}
	ciphers := []string{}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		for _, name := range []string{suite.Name, strings.TrimSuffix(suite.Name, "_SHA256")} {
			if _, known := tlsutil.GetCipherSuite(name); known {
				ciphers = append(ciphers, name)
			}
		}
	}
	slices.Sort(ciphers)
	table := object{
		"gates": gates, "programs": object{"etcd": object{"flags": flags}}, "names": object{"ciphers": slices.Compact(ciphers)},
	}
	if err := json.NewEncoder(os.Stdout).Encode(table); err != nil {
		panic(err)
	}
}
