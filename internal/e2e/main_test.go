// Package e2e tests the rota binary from outside, through its ports, signals
// and output.
package e2e

import (
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
