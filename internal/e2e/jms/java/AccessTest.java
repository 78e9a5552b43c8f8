import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.nio.file.*;
import java.security.*;
import java.security.cert.*;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.*;
import javax.net.ssl.*;
import org.apache.qpid.jms.*;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Logins and policies, as an application meets them. */
class AccessTest extends Fixture {
    private static final String USERS = "password_file = 'DIR/passwords'\n";
    private static final String ANN = "jms.username=ann&jms.password=secret", BOB = "jms.username=bob&jms.password=secret";

    @Test
    void logins() throws Exception {
        broker.configure(USERS + """
            [[listener]]
            protocol = 'amqp'
            address = '127.0.0.1:0'
            tls_cert = 'DIR/server.pem'
            tls_key = 'DIR/server.key'
            client_ca = 'DIR/ca.pem'
            """ + policy("Topic", "*", "to/${UserID}", "Subscribe") + policy("Topic", "ann", "*", "Publish"));
        denied(() -> connect());
        denied(() -> connect("amqp.saslLayer=false"));
        denied(() -> connect("jms.username=ann&jms.password=wrong"));

        JmsConnectionFactory secure = new JmsConnectionFactory(broker.amqps);
        secure.setSslContext(asCarol());
        Connection connection = secure.createConnection();
        opened.push(connection);
        connection.start();
        Session carol = connection.createSession();
        denied(() -> carol.createConsumer(new JmsTopic("to/ann")));
        MessageConsumer consumer = carol.createConsumer(new JmsTopic("to/carol"));
        send(session(ANN, "jms.populateJMSXUserID=true"), new JmsTopic("to/carol"), "hello");
        assertEquals("ann", expect(consumer, "hello", 1).getStringProperty("JMSXUserID"));

        try (Connection owner = connect(ANN, as("app"))) {
            owner.createSession().createDurableConsumer(new JmsTopic("to/ann"), "sub");
        }
        denied(() -> connect(BOB, as("app")));
    }

    @Test
    void rights() throws Exception {
        String always = USERS + policy("Topic", "ann", "*", "Publish,Subscribe") + policy("Subscription", "ann", "*", "Control,Receive");
        broker.configure(always + policy("Topic", "bob", "orders", "Subscribe") + policy("Subscription", "bob", "sub", "Receive"));
        Session ann = session(ANN), bob = session(BOB), named = session(BOB, as("bob"));
        for (Session session : List.of(bob, named)) {
            denied(() -> session.createConsumer(OTHER_TOPIC));
            denied(() -> session.createSharedConsumer(OTHER_TOPIC, "sub"));
            denied(() -> session.createSharedDurableConsumer(OTHER_TOPIC, "sub"));
        }
        denied(() -> named.createDurableConsumer(OTHER_TOPIC, "sub"));
        denied(() -> bob.createConsumer(QUEUE));
        denied(() -> bob.createBrowser(QUEUE).getEnumeration());
        denied(() -> bob.createProducer(TOPIC));
        denied(() -> bob.createProducer(null).send(TOPIC, bob.createMessage()));
        Session transacted = session(Session.SESSION_TRANSACTED, BOB);
        transacted.createProducer(null).send(TOPIC, transacted.createMessage());
        assertThrows(TransactionRolledBackException.class, transacted::commit);

        TemporaryQueue replies = ann.createTemporaryQueue();
        send(bob, replies, "reply");
        expectOnly(ann.createConsumer(replies), "reply");

        denied(() -> bob.createSharedDurableConsumer(TOPIC, "sub"));
        ann.createSharedDurableConsumer(TOPIC, "sub").close();
        denied(() -> bob.unsubscribe("sub"));
        MessageConsumer consumer = bob.createSharedDurableConsumer(TOPIC, "sub");
        broker.configure(always);
        send(ann, TOPIC, "kept");
        // The client reports a link that the broker ended as a closed consumer, with the cause.
        JMSException ended = assertThrows(JMSException.class, () -> {
            while (true) assertNull(consumer.receive(100));
        });
        assertTrue((ended + " " + ended.getCause()).contains("no policy grants Subscribe"), ended::toString);
        expectOnly(ann.createSharedDurableConsumer(TOPIC, "sub"), "kept");
    }

    private static void denied(Executable call) {
        assertThrows(JMSSecurityException.class, call);
    }

    private SSLContext asCarol() throws Exception {
        CertificateFactory certificates = CertificateFactory.getInstance("X.509");
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setCertificateEntry("ca", certificates.generateCertificate(new java.io.ByteArrayInputStream(pem("ca.pem"))));
        store.setKeyEntry("carol", KeyFactory.getInstance("EC").generatePrivate(new PKCS8EncodedKeySpec(pem("carol.key"))), new char[0],
            new java.security.cert.Certificate[] {certificates.generateCertificate(new java.io.ByteArrayInputStream(pem("carol.pem")))});
        KeyManagerFactory keys = KeyManagerFactory.getInstance("SunX509");
        TrustManagerFactory trust = TrustManagerFactory.getInstance("SunX509");
        keys.init(store, new char[0]);
        trust.init(store);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    private byte[] pem(String name) throws Exception {
        return Base64.getMimeDecoder().decode(Files.readString(Path.of(broker.dir, name)).replaceAll("-----.*-----", ""));
    }
}
