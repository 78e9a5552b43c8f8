import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.junit.jupiter.api.Test;

class AcknowledgeTest extends Fixture {
    /** Qpid JMS's own modes, and the property that chooses an outcome. */
    private static final int NO_ACKNOWLEDGE = 100, INDIVIDUAL_ACKNOWLEDGE = 101, REJECTED = 2;
    private static final String OUTCOME = "JMS_AMQP_ACK_TYPE";

    @Test
    void automaticModesConsume() throws Exception {
        for (int mode : new int[] {Session.AUTO_ACKNOWLEDGE, Session.DUPS_OK_ACKNOWLEDGE, NO_ACKNOWLEDGE}) {
            send(QUEUE, "a", "b");
            try (Connection connection = connect()) {
                expectOnly(connection.createSession(mode).createConsumer(QUEUE), "a", "b");
            }
        }
        expectOnly(session().createConsumer(QUEUE));
    }

    @Test
    void clientAcknowledgesAllThatItHasSeen() throws Exception {
        send(QUEUE, "a", "b", "c");
        Session session = session(Session.CLIENT_ACKNOWLEDGE, NO_PREFETCH);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        Message first = expect(consumer, "a", 1);
        expect(consumer, "b", 1);
        first.acknowledge();
        expect(consumer, "c", 1);
        session.close();
        consumer = session().createConsumer(QUEUE);
        expect(consumer, "c", 2);
        expectOnly(consumer);
    }

    @Test
    void individualAndRejected() throws Exception {
        send(QUEUE, "a", "b", "c");
        Session session = session(INDIVIDUAL_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        expect(consumer, "a", 1);
        expect(consumer, "b", 1).acknowledge();
        Message rejected = expect(consumer, "c", 1);
        rejected.setIntProperty(OUTCOME, REJECTED);
        rejected.acknowledge();
        session.close();
        expectOnly(session().createConsumer(QUEUE), "a");
    }

    @Test
    void recoverRedelivers() throws Exception {
        send(QUEUE, "a");
        Session session = session(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        expect(consumer, "a", 1);
        session.recover();
        expect(consumer, "a", 2).acknowledge();
        session.close();
        expectOnly(session().createConsumer(QUEUE));
    }

    @Test
    void listenerThatThrowsGetsItAgain() throws Exception {
        BlockingQueue<Message> seen = new LinkedBlockingQueue<>();
        Semaphore failures = new Semaphore(1);
        session().createConsumer(QUEUE).setMessageListener(message -> {
            seen.add(message);
            if (failures.tryAcquire()) throw new RuntimeException("the first try fails");
        });
        send(QUEUE, "a");
        assertEquals(next(seen).getJMSMessageID(), next(seen).getJMSMessageID());
    }

    @Test
    void releasedPrefetchIsNotRedelivered() throws Exception {
        send(QUEUE, numbers(20));
        Session session = session();
        for (String text : numbers(20)) {
            try (MessageConsumer consumer = session.createConsumer(QUEUE)) {
                expect(consumer, text, 1);
            }
        }
    }

    @Test
    void redeliveryLimitOfTheClient() throws Exception {
        send(QUEUE, "poison");
        Session session = session(Session.SESSION_TRANSACTED, "jms.redeliveryPolicy.maxRedeliveries=1");
        MessageConsumer consumer = session.createConsumer(QUEUE);
        for (int delivery = 1; delivery <= 2; delivery++) {
            expect(consumer, "poison", delivery);
            session.rollback();
        }
        send(QUEUE, "good");
        expectOnly(consumer, "good"); // would never return if the broker kept offering the poison
    }
}
