// The Kubernetes provider's own command needs a generated schema file that its Go module lacks.
// Only SDK generation reads that schema, so an empty one serves.
package main

import (
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

func main() {
	version.Version = "4.25.0"
	provider.Serve("kubernetes", version.Version, []byte("{}"), []byte("{}"))
}
