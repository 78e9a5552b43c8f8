import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.stream.IntStream;
import org.apache.qpid.jms.*;
import org.junit.jupiter.api.function.Executable;

/**
 * What every test starts from: a fresh broker, and helpers whose connections close with the test.
 * No test sleeps to show that nothing comes: a send returns once the broker has the message,
 * and receiveNoWait asks the broker before it gives up.
 */
abstract class Fixture implements AutoCloseable {
    /** Milliseconds. Only a failing test waits them out. */
    static final long PATIENCE = 30_000;
    static final Topic TOPIC = new JmsTopic("orders"), OTHER_TOPIC = new JmsTopic("refunds");
    static final jakarta.jms.Queue QUEUE = new JmsQueue("jobs"), OTHER_QUEUE = new JmsQueue("results");
    /**
     * Also for exact delivery counts when a session closes: Qpid gives messages back just before it ends the session,
     * and a consumer with credit left may be sent them once more in between.
     */
    static final String NO_PREFETCH = "jms.prefetchPolicy.all=0";

    Runner.Broker broker;
    final Deque<AutoCloseable> opened = new ArrayDeque<>();
    private Session sender;
    private String senderUrl;

    ConnectionFactory factory(String... options) {
        List<String> all = new ArrayList<>(List.of(options));
        for (String wait : List.of("connect", "request", "send")) all.add("jms." + wait + "Timeout=" + PATIENCE);
        return new JmsConnectionFactory(broker.amqp + "?" + String.join("&", all));
    }

    /** A started connection. Options are those of a Qpid JMS URL. */
    Connection connect(String... options) throws JMSException {
        Connection connection = factory(options).createConnection();
        opened.push(connection);
        connection.start();
        return connection;
    }

    /** The option that sets a client ID. */
    static String as(String clientId) {
        return "jms.clientID=" + clientId;
    }

    /** An auto-acknowledging session on a connection of its own. */
    Session session(String... options) throws JMSException {
        return connect(options).createSession();
    }

    Session session(int mode, String... options) throws JMSException {
        return connect(options).createSession(mode);
    }

    /** A session for sending, on a connection that consumes nothing. */
    Session sender() throws JMSException {
        if (sender == null || senderUrl != broker.amqp) { // a new string after each start, even for the same port
            sender = session();
            senderUrl = broker.amqp;
        }
        return sender;
    }

    void send(Destination to, String... texts) throws JMSException {
        send(sender(), to, texts);
    }

    /** Sends persistent texts. Each is also in the property "name", for selectors. */
    static void send(Session session, Destination to, String... texts) throws JMSException {
        try (MessageProducer producer = session.createProducer(to)) {
            for (String text : texts) {
                Message message = session.createTextMessage(text);
                message.setStringProperty("name", text);
                producer.send(message);
            }
        }
    }

    /** A table of the configuration file. The kind is Topic or Subscription, and a null user is everyone. */
    static String policy(String kind, String user, String subject, String actions) {
        return "[[%sPolicy]]\nName = '%s'\n%s\n%1$s = '%s'\nActionList = '%s'\n"
            .formatted(kind, UUID.randomUUID(), user == null ? "ClientID = '*'" : "UserID = '" + user + "'", subject, actions);
    }

    static String[] numbers(int count) {
        return IntStream.range(0, count).mapToObj("%04d"::formatted).toArray(String[]::new);
    }

    static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE);
        assertNotNull(message, "no message came");
        return message;
    }

    static <T> T next(BlockingQueue<T> queue) throws InterruptedException {
        T value = queue.poll(PATIENCE, TimeUnit.MILLISECONDS);
        assertNotNull(value, "nothing came");
        return value;
    }

    /** Receives a text on its given delivery, counted from 1. */
    static Message expect(MessageConsumer consumer, String text, int delivery) throws JMSException {
        Message message = next(consumer);
        assertEquals(text, message.getBody(String.class));
        assertEquals(delivery, message.getIntProperty("JMSXDeliveryCount"), "the delivery count of " + text);
        assertEquals(delivery > 1, message.getJMSRedelivered());
        return message;
    }

    /** Takes all the texts that the broker has for a consumer now. */
    static List<String> drain(MessageConsumer consumer) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Message message; (message = consumer.receiveNoWait()) != null; ) texts.add(message.getBody(String.class));
        return texts;
    }

    static void expectOnly(MessageConsumer consumer, String... texts) throws JMSException {
        assertEquals(List.of(texts), drain(consumer));
    }

    /** A plain JMSException: no subclass, which would name another cause or a lost connection. */
    static void refused(Executable call) {
        assertThrowsExactly(JMSException.class, call);
    }

    @Override
    public void close() {
        for (AutoCloseable resource : opened) {
            try {
                resource.close();
            } catch (Exception e) {
                // Its broker was killed. A test that cares about closing does it itself.
            }
        }
    }
}
