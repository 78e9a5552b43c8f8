package broker

import (
	"context"
	"fmt"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// jvmWarmUp is how long Artemis takes to reach a steady rate on one core, which
// it shares with its compiler.
const jvmWarmUp = 40 * time.Second

// findArtemis looks for the distribution, not for an instance: the script of
// an instance would start somebody's real broker.
func findArtemis(_ context.Context, p Peer) (Broker, bool) {
	home := os.Getenv("ARTEMIS_HOME")
	if home == "" {
		script, err := exec.LookPath(p.Program)
		if err == nil {
			script, err = filepath.EvalSymlinks(script)
		}
		if err != nil {
			return Broker{}, false
		}
		home = filepath.Dir(filepath.Dir(script))
	}
	java := "java"
	if javaHome := os.Getenv("JAVA_HOME"); javaHome != "" {
		java = filepath.Join(javaHome, "bin", java)
	}
	found := p.Broker
	home, err := filepath.Abs(home)
	if err == nil {
		found.Path, err = exec.LookPath(java)
	}
	if err != nil {
		return Broker{}, false
	}
	jars, _ := os.ReadDir(filepath.Join(home, "lib"))
	for _, jar := range jars {
		if version, ok := strings.CutPrefix(jar.Name(), "artemis-amqp-protocol-"); ok {
			found.Version, found.launch = strings.TrimSuffix(version, ".jar"), artemis(home)
			return found, true
		}
	}
	return Broker{}, false
}

// artemis makes the working directory an instance with one acceptor, and no
// web console or JMX connector.
func artemis(home string) func(site) launch {
	return func(at site) launch {
		config := url.URL{Scheme: "file", Path: filepath.Join(at.dir, configFile)}
		compilation := "-XX:+BackgroundCompilation"
		if at.Threads == 1 { // or the compiler starves, and the rate is slow to level
			compilation = "-XX:-BackgroundCompilation"
		}
		return launch{
			args: []string{
				compilation, "-Xms2G", "-Xmx2G", "-XX:+UseParallelGC", "-XX:AutoBoxCacheMax=20000", "-XX:-UsePerfData",
				"--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED",
				"-Dio.netty.leakDetection.level=disabled", "-Dlog4j2.disableJmx=true",
				"-Dartemis.home=" + home, "-Dartemis.instance=" + at.dir, "-Djava.io.tmpdir=" + at.dir,
				"-classpath", filepath.Join(home, "lib", "artemis-boot.jar"),
				"org.apache.activemq.artemis.boot.Artemis", "run",
			},
			config: fmt.Sprintf(artemisConfig, 2*at.Threads, at.port, at.Threads),
			files: map[string]string{
				"etc/bootstrap.xml":     fmt.Sprintf(artemisBootstrap, html.EscapeString(config.String())),
				"etc/management.xml":    `<management-context xmlns="http://activemq.apache.org/schema"/>`,
				"etc/log4j2.properties": artemisLogging,
			},
		}
	}
}

const artemisBootstrap = `<broker xmlns="http://activemq.apache.org/schema">
  <jaas-security domain="activemq"/>
  <server configuration="%s"/>
</broker>`

const artemisLogging = `rootLogger = ERROR, console
appender.console.type = Console
appender.console.name = console
`

// The mapped journal syncs too, and costs less CPU than the libaio one.
const artemisConfig = `<configuration xmlns="urn:activemq">
  <core xmlns="urn:activemq:core">
    <name>bench</name>
    <thread-pool-max-size>%d</thread-pool-max-size>
    <security-enabled>false</security-enabled>
    <jmx-management-enabled>false</jmx-management-enabled>
    <critical-analyzer>false</critical-analyzer>
    <max-disk-usage>-1</max-disk-usage>
    <persistence-enabled>true</persistence-enabled>
    <journal-type>MAPPED</journal-type>
    <journal-datasync>true</journal-datasync>
    <journal-sync-non-transactional>true</journal-sync-non-transactional>
    <journal-buffer-timeout>500000</journal-buffer-timeout>
    <journal-min-files>10</journal-min-files>
    <journal-pool-files>20</journal-pool-files>
    <wildcard-addresses>
      <delimiter>/</delimiter>
      <any-words>#</any-words>
      <single-word>+</single-word>
    </wildcard-addresses>
    <acceptors>
      <acceptor name="amqp">tcp://127.0.0.1:%d?protocols=AMQP;remotingThreads=%d;tcpSendBufferSize=1048576;tcpReceiveBufferSize=1048576;amqpCredits=1000;amqpLowCredits=300;amqpDuplicateDetection=false</acceptor>
    </acceptors>
    <address-settings>
      <address-setting match="#">
        <auto-delete-addresses>false</auto-delete-addresses>
      </address-setting>
    </address-settings>
  </core>
</configuration>`
