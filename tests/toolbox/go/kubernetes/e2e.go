// Makes `go mod tidy` keep what upstream's end-to-end tests need. A test package cannot be a `tool`.
package kubernetes

import _ "k8s.io/kubernetes/test/e2e"
