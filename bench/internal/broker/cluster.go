package broker

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/rotamq/rota/internal/testcert"
)

// A cluster is what the nodes of one start share.
type cluster struct {
	addrs     []string // by node
	secret    string
	authority *testcert.Identity
}

func newCluster() *cluster {
	return &cluster{secret: rand.Text() + rand.Text(), authority: testcert.NewAuthority("rota bench cluster")}
}

func (at site) nodeName() string { return fmt.Sprint("node", at.node+1) }

func joinRota(at site, l *launch) {
	c := at.cluster
	l.args = append(l.args, "--node", at.nodeName(), "--cluster", c.addrs[at.node],
		"--join", strings.Join(c.addrs, ","), "--expect", strconv.Itoa(len(c.addrs)))
	l.env = []string{"ROTA_CLUSTER_KEY=" + c.secret}
	if at.Replicas > 0 {
		l.args = append(l.args, "--replicas", strconv.Itoa(at.Replicas))
		l.current = []page{jsonPage("http://"+loopback(at.adminPort)+"/api/v1/cluster", at.partitionsCurrent)}
		l.readiness = append(l.readiness, l.current...)
	}
}

// joinNATS gives the routes TLS, as Rota's links always have.
func joinNATS(at site, l *launch) {
	c := at.cluster
	identity := c.authority.Issue(at.nodeName())
	l.files = map[string]string{"route.pem": identity.CertificatePEM, "route.key": identity.KeyPEM, "routes-ca.pem": c.authority.CertificatePEM}
	l.config += fmt.Sprintf(`
server_name: %q
http: %q
cluster {
  name: "bench"
  listen: %q
  routes: ["nats://%s"]
  tls { cert_file: "route.pem", key_file: "route.key", ca_file: "routes-ca.pem", timeout: 10 }
}
`, at.nodeName(), loopback(at.adminPort), c.addrs[at.node], strings.Join(c.addrs, `", "nats://`))
	monitor := "http://" + loopback(at.adminPort)
	l.readiness = []page{{url: monitor + "/healthz"}, jsonPage(monitor+"/varz", func(server struct{ Remotes int }) bool {
		return server.Remotes == len(c.addrs)-1
	})}
	if at.Replicas > 0 {
		l.current = []page{jsonPage(monitor+"/jsz?consumers=true", at.jetStreamCurrent)}
		l.readiness = append(l.readiness, l.current...)
	}
}
