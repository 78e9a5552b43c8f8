// Package jms tests the rota binary with the Qpid JMS client. The tests
// themselves are in java/; this side builds them and gives each a broker.
package jms

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for round trips. The command line still wins.
	_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
	rig.Main(m)
}

// TestTools lets make test print why the others are skipped.
func TestTools(t *testing.T) { needJava(t) }

// needJava skips the test if a tool is missing, or fails it in CI.
func needJava(t *testing.T) {
	t.Helper()
	switch missing := missingTool(); {
	case missing == "":
	case os.Getenv("CI") == "true":
		t.Fatalf("The JMS tests need %s, and CI may skip nothing.", missing)
	default:
		t.Skipf("Skipped the JMS tests, which need %s.", missing)
	}
}

var missingTool = sync.OnceValue(func() string {
	version, _ := exec.Command("javac", "-version").Output() // a failure leaves no version
	major, _ := strconv.Atoi(regexp.MustCompile(`\d+`).FindString(string(version)))
	if _, err := exec.LookPath("java"); err != nil || major < 17 {
		return "a JDK, version 17 or later"
	}
	if _, err := exec.LookPath("mvn"); err != nil {
		return "Maven"
	}
	return ""
})

// quickJVM suits a JVM that lives for seconds.
var quickJVM = []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

// jvmPatience allows for a cold JVM on a machine that is busy with other tests.
const jvmPatience = 6 * rig.Patience

// startJVM runs java until the test ends, and waits until it has printed ready.
func startJVM(t *testing.T, ready string, args ...string) *rig.Buffer {
	t.Helper()
	jvm, output := exec.Command("java", slices.Concat(quickJVM, args)...), new(rig.Buffer)
	jvm.Stdout, jvm.Stderr = output, output
	_, err := jvm.StdinPipe() // its closing tells the JVM if this process dies
	if err == nil {
		err = jvm.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = jvm.Wait() // an early exit fails whatever needs the JVM
		close(exited)
	}()
	t.Cleanup(func() {
		_ = jvm.Process.Kill()
		<-exited
		if t.Failed() || os.Getenv("PN_TRACE_FRM") != "" {
			t.Logf("the JVM's output:\n%s", output)
		}
	})
	for late := time.After(jvmPatience); !strings.Contains(output.String(), ready); {
		select {
		case <-exited:
			t.Fatalf("the JVM ended early: %v", jvm.ProcessState)
		case <-late:
			t.Fatalf("gave up waiting for the JVM to print %q", ready)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return output
}

// libraries returns the class path of what pom.xml lists.
func libraries(t *testing.T) string {
	t.Helper()
	path, err := resolve()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// resolve runs Maven only if pom.xml has changed or a library is gone.
var resolve = sync.OnceValues(func() (string, error) {
	pom, err := os.ReadFile("pom.xml")
	if err != nil {
		return "", err
	}
	pathFile, resolvedPom := filepath.Join("target", "classpath"), filepath.Join("target", "resolved.xml")
	path, _ := os.ReadFile(pathFile) // both are absent at first
	resolved, _ := os.ReadFile(resolvedPom)
	if bytes.Equal(pom, resolved) && allExist(filepath.SplitList(string(path))) {
		return string(path), nil
	}
	maven := exec.Command("mvn", "--batch-mode", "--quiet", "dependency:build-classpath", "-Dmdep.outputFile="+pathFile)
	if output, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("resolving the Java libraries: %w\n%s", err, output)
	}
	if path, err = os.ReadFile(pathFile); err != nil {
		return "", err
	}
	return string(path), os.WriteFile(resolvedPom, pom, 0o644)
})

func allExist(paths []string) bool {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return false
		}
	}
	return len(paths) > 0
}
