import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class RestartTest extends Fixture {
    @Test
    void durablesSurviveAStop() throws Throwable {
        survive(broker::restart);
    }

    @Test
    void durablesSurviveACrash() throws Throwable {
        survive(broker::crash);
    }

    private void survive(Executable outage) throws Throwable {
        Connection before = connect(as("app")), anonymous = connect();
        for (MessageConsumer consumer : durables(before.createSession(), anonymous.createSession())) consumer.close();
        Session session = before.createSession();
        session.createDurableConsumer(TOPIC, "deleted").close();
        session.unsubscribe("deleted");
        session.createSharedConsumer(TOPIC, "volatile");
        sendEverywhere("consumed");
        for (MessageConsumer consumer : durables(session, anonymous.createSession())) expectOnly(consumer, "consumed");
        before.close();
        anonymous.close();
        sendEverywhere("unwanted");
        sendEverywhere("before");

        outage.execute();
        sendEverywhere("unwanted");
        sendEverywhere("after");
        Session named = session(as("app"));
        refused(() -> named.createSharedDurableConsumer(TOPIC, "unshared"));
        assertThrows(InvalidDestinationException.class, () -> named.unsubscribe("deleted"));
        expectOnly(named.createSharedConsumer(TOPIC, "volatile"));
        for (MessageConsumer consumer : durables(named, session())) expectOnly(consumer, "before", "after");
    }

    private void sendEverywhere(String text) throws JMSException {
        send(TOPIC, text);
        send(QUEUE, text);
    }

    private static List<MessageConsumer> durables(Session named, Session anonymous) throws JMSException {
        String selector = "name <> 'unwanted'";
        return List.of(named.createDurableConsumer(TOPIC, "unshared", selector, false), named.createSharedDurableConsumer(TOPIC, "sub", selector),
            anonymous.createSharedDurableConsumer(TOPIC, "sub", selector), anonymous.createConsumer(QUEUE, selector));
    }

    @Test
    void receiveNoWaitSeesWhatIsOnlyOnDisk() throws Exception {
        sender().createSharedDurableConsumer(TOPIC, "sub").close();
        for (String prefetch : List.of(NO_PREFETCH, "jms.prefetchPolicy.all=1000")) {
            sendEverywhere("stored");
            broker.crash();
            try (Connection connection = connect(prefetch)) {
                Session session = connection.createSession();
                expectOnly(session.createConsumer(QUEUE), "stored");
                expectOnly(session.createSharedDurableConsumer(TOPIC, "sub"), "stored");
            }
        }
    }

    @Test
    void unacknowledgedMessageReturns() throws Exception {
        send(QUEUE, "a");
        BlockingQueue<JMSException> failures = new LinkedBlockingQueue<>();
        Connection connection = connect();
        connection.setExceptionListener(failures::add);
        expect(connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(QUEUE), "a", 1);
        broker.restart();
        next(failures);
        expectOnly(session().createConsumer(QUEUE), "a");
    }
}
