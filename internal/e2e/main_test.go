// Package e2e tests the rota binary from outside, through its ports, signals
// and output.
package e2e

import (
	"flag"
	"runtime"
	"strconv"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMain(m *testing.M) {
	// Many tests only wait for a broker's clock. The command line still wins.
	_ = flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0))))
	rig.Main(m)
}
