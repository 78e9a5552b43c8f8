package rig

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Command prepares a program that ends with the test, or after twice Patience.
// It inherits no ROTA_* variable.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	return isolate(exec.CommandContext(ctx, program, args...))
}

func isolate(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ROTA_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	dieWithParent(cmd)
	return cmd
}

// Result is what a finished program left.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs cmd to its end.
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if crashed(stderr.String()) {
		t.Errorf("%v crashed or raced:\n%s", cmd.Args, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Rota runs one rota command to its end.
func Rota(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, Command(t, Binary(t), args...))
}
