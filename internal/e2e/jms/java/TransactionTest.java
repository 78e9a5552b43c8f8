import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.junit.jupiter.api.Test;

class TransactionTest extends Fixture {
    @Test
    void sendsAppearAtCommit() throws Exception {
        Session session = session(Session.SESSION_TRANSACTED), reader = session();
        MessageConsumer queue = reader.createConsumer(QUEUE), topic = reader.createConsumer(TOPIC);
        send(session, QUEUE, "rolled back");
        send(session, TOPIC, "rolled back");
        session.rollback();
        send(session, QUEUE, "a", "b");
        send(session, TOPIC, "c");
        expectOnly(queue);
        expectOnly(topic);
        session.commit();
        expectOnly(queue, "a", "b");
        expectOnly(topic, "c");
    }

    @Test
    void rollbackCountsOnlyWhatWasReceived() throws Exception {
        send(QUEUE, "a", "b", "c");
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = session.createConsumer(QUEUE);
        expect(consumer, "a", 1);
        expect(consumer, "b", 1);
        session.rollback();
        expect(consumer, "a", 2);
        expect(consumer, "b", 2);
        expect(consumer, "c", 1);
        session.commit();
        session.close();
        expectOnly(session().createConsumer(QUEUE));
    }

    @Test
    void closingRollsBack() throws Exception {
        send(QUEUE, "a");
        try (Connection connection = connect(NO_PREFETCH)) {
            Session session = connection.createSession(Session.SESSION_TRANSACTED);
            expect(session.createConsumer(QUEUE), "a", 1);
            send(session, OTHER_QUEUE, "result");
        }
        expect(session().createConsumer(QUEUE), "a", 2);
        expectOnly(session().createConsumer(OTHER_QUEUE));
    }

    @Test
    void refusedSendFailsTheCommit() throws Exception {
        Session session = session(Session.SESSION_TRANSACTED);
        send(session, QUEUE, "undone");
        session.createProducer(null).send(session.createTopic("a/+"), session.createMessage());
        assertThrows(TransactionRolledBackException.class, session::commit);
        send(session, QUEUE, "next");
        session.commit();
        expectOnly(session().createConsumer(QUEUE), "next");
    }

    @Test
    void crashKeepsTheCommittedAndUndoesTheOpen() throws Exception {
        send(QUEUE, "committed", "open");
        Session session = session(Session.SESSION_TRANSACTED);
        MessageConsumer input = session.createConsumer(QUEUE);
        send(session, OTHER_QUEUE, next(input).getBody(String.class));
        session.commit();
        send(session, OTHER_QUEUE, next(input).getBody(String.class));
        broker.crash();
        assertThrows(JMSException.class, session::commit);
        expectOnly(session().createConsumer(QUEUE), "open");
        expectOnly(session().createConsumer(OTHER_QUEUE), "committed");
    }

    /** Workers move jobs to a queue and a topic. Whenever the broker dies, each job is wholly moved or not at all. */
    @Test
    void atomicWhenKilledUnderLoad() throws Exception {
        String[] jobs = numbers(3000);
        Session loader = session(Session.SESSION_TRANSACTED);
        loader.createSharedDurableConsumer(TOPIC, "copies").close();
        send(loader, QUEUE, jobs);
        loader.commit();

        Set<String> confirmed = new HashSet<>();
        for (int round = 0; round < 3; round++) {
            BlockingQueue<String> committed = new LinkedBlockingQueue<>();
            List<Thread> workers = new ArrayList<>();
            for (int i = 0; i < 3; i++) {
                Session session = session(Session.SESSION_TRANSACTED, "jms.prefetchPolicy.all=10");
                workers.add(new Thread(() -> move(session, committed)));
            }
            workers.forEach(Thread::start);
            for (int i = 0; i < 40; i++) confirmed.add(next(committed));
            broker.crash();
            for (Thread worker : workers) worker.join();
            confirmed.addAll(committed);
        }

        Session reader = session();
        List<String> moved = drain(reader.createConsumer(OTHER_QUEUE)), copies = drain(reader.createSharedDurableConsumer(TOPIC, "copies"));
        assertTrue(moved.containsAll(confirmed), "a confirmed commit was lost");
        assertEquals(moved.stream().sorted().toList(), copies.stream().sorted().toList());
        moved.addAll(drain(reader.createConsumer(QUEUE)));
        assertIterableEquals(List.of(jobs), moved.stream().sorted().toList());
    }

    private static void move(Session session, BlockingQueue<String> committed) {
        try {
            MessageConsumer input = session.createConsumer(QUEUE);
            MessageProducer output = session.createProducer(null);
            for (Message job; (job = input.receive(PATIENCE)) != null; ) {
                output.send(OTHER_QUEUE, job);
                output.send(TOPIC, job);
                session.commit();
                committed.add(job.getBody(String.class));
            }
        } catch (JMSException e) {
            // The broker was killed.
        }
    }
}
