package jms

import (
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	manual     = "../../../docs/jms.md"
	exampleDir = "../../../docs/examples/jms/"
	greeting   = "payment is waiting\n"
	receipt    = "payment got {\"total\": 120} on invoices/7\n"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestManualShowsTheExample(t *testing.T) {
	for _, part := range []string{read(t, exampleDir+"Worker.java"), greeting + receipt} {
		if !strings.Contains(read(t, manual), part) {
			t.Errorf("%s does not show:\n%s", manual, part)
		}
	}
	for _, library := range regexp.MustCompile(`(?s)<dependency>.*?</dependency>`).FindAllString(read(t, exampleDir+"pom.xml"), -1) {
		if !strings.Contains(read(t, "pom.xml"), library) {
			t.Errorf("the example is tested without:\n%s", library)
		}
	}
}

func TestExampleRuns(t *testing.T) {
	needJava(t)
	t.Parallel()
	classPath, broker := libraries(t), rig.Start(t)
	output := startJVM(t, greeting, "-cp", classPath, exampleDir+"Worker.java", "amqp://"+broker.AMQP, "payment")
	host, port, _ := net.SplitHostPort(broker.Addr)
	if result := rig.Rota(t, "pub", "-h", host, "-p", port, "-t", "invoices/7", "-q", "1", "-m", `{"total": 120}`); result.Status != 0 {
		t.Fatal(result.Stderr)
	}
	rig.Eventually(t, "the invoice", func() bool { return strings.HasSuffix(output.String(), greeting+receipt) })
}
