package jms

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/testcert"
)

// TestJava runs each Java test as a subtest, such as TestJava/Types.wildcards,
// all in one JVM. Runner.java describes the exchange.
func TestJava(t *testing.T) {
	needJava(t)
	t.Parallel()
	runner, tests := startRunner(t)
	for _, name := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serve(t, runner, name)
		})
	}
}

// compile returns the class path of the Java tests, and their classes' names.
func compile(t *testing.T) (classPath string, classes []string) {
	sources, err := filepath.Glob("java/*.java")
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range sources {
		_, _ = os.Stat(source) // so that go test does not reuse a result after an edit
		if name, ok := strings.CutSuffix(filepath.Base(source), "Test.java"); ok {
			classes = append(classes, name)
		}
	}
	dir := t.TempDir()
	args := []string{"-encoding", "UTF-8", "-proc:none", "-cp", libraries(t), "-d", dir}
	for _, option := range quickJVM {
		args = append(args, "-J"+option)
	}
	if output, err := exec.Command("javac", append(args, sources...)...).CombinedOutput(); err != nil {
		t.Fatalf("javac: %v\n%s", err, output)
	}
	return dir + string(filepath.ListSeparator) + libraries(t), classes
}

func startRunner(t *testing.T) (addr string, tests []string) {
	classPath, classes := compile(t)
	output := startJVM(t, "listening ", append([]string{"-cp", classPath, "Runner"}, classes...)...)
	for line := range strings.Lines(output.String()) {
		switch kind, value, _ := strings.Cut(strings.TrimSpace(line), " "); kind {
		case "test":
			tests = append(tests, value)
		case "listening":
			addr = value
		}
	}
	if len(tests) == 0 {
		t.Fatal("found no Java test")
	}
	return addr, tests
}

var secureURL = regexp.MustCompile(`amqps://[\d.:]+`)

// configure restarts the broker with a file the first time, and then reloads
// it. The file's lines come separated by tabs, and DIR in them stands for dir.
func configure(t *testing.T, broker *rig.Broker, dir, lines string) {
	text := strings.NewReplacer("\t", "\n", "DIR", dir).Replace(lines)
	if broker.Config != "" {
		broker.Reload(text)
		return
	}
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	authority := testcert.NewAuthority("authority")
	server, client := authority.Issue("server"), authority.Issue("carol")
	for name, content := range map[string]string{
		"rota.toml": text, "passwords": fmt.Sprintf("ann:%s\nbob:%[1]s\n", hash), "ca.pem": authority.CertificatePEM,
		"server.pem": server.CertificatePEM, "server.key": server.KeyPEM, "carol.pem": client.CertificatePEM, "carol.key": client.KeyPEM,
	} {
		rig.WriteFile(t, filepath.Join(dir, name), content)
	}
	broker.Config = filepath.Join(dir, "rota.toml")
	broker.Restart()
}

func failoverURL(cluster *rig.Cluster) string {
	var urls []string
	for _, n := range cluster.Nodes {
		urls = append(urls, "amqp://"+n.AMQP)
	}
	return "failover:(" + strings.Join(urls, ",") + ")"
}

// serve starts one Java test and does what it asks with its broker.
func serve(t *testing.T, runner, name string) {
	var cluster *rig.Cluster
	var broker *rig.Broker
	url, dir := func() string { return "amqp://" + broker.AMQP }, t.TempDir()
	if strings.HasPrefix(name, "Failover.") {
		cluster = rig.NewRelayedCluster(t, 3, rig.Options{}).Start()
		broker, url = cluster.Nodes[0].Broker, func() string { return failoverURL(cluster) }
	} else {
		broker = rig.Start(t)
	}
	conn, err := net.Dial("tcp", runner)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(jvmPatience))
	requests := bufio.NewReader(conn)
	for {
		fmt.Fprintln(conn, name, url(), "tcp://"+broker.Addr, cmp.Or(secureURL.FindString(broker.Log()), "-"), dir)
		request, err := requests.ReadString('\n')
		switch verb, flags, _ := strings.Cut(strings.TrimSpace(request), " "); verb {
		case "crash":
			broker.Kill()
			broker.Restart()
		case "restart":
			broker.Flags = strings.Fields(flags)
			broker.Restart()
		case "configure":
			configure(t, broker, dir, flags)
		case "kill":
			broker.Kill()
		case "cut":
			cluster.Partition(cluster.Nodes[0])
		case "pass":
			return
		default:
			trace, _ := io.ReadAll(requests)
			if err != nil {
				t.Fatalf("the Java test did not finish: %v", err)
			}
			t.Fatalf("%s%s", request, trace)
		}
	}
}
