import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import org.junit.jupiter.api.Test;

class QueueTest extends Fixture {
    @Test
    void keepsMessagesAndGivesEachToOneConsumer() throws Exception {
        send(QUEUE, "a", "b", "c");
        MessageConsumer first = session(NO_PREFETCH).createConsumer(QUEUE), second = session(NO_PREFETCH).createConsumer(QUEUE);
        expect(first, "a", 1);
        expect(second, "b", 1);
        expectOnly(first, "c");
        expectOnly(second);
    }

    @Test
    void isNotTheTopicOfItsName() throws Exception {
        Session session = session();
        Topic namesake = session.createTopic(QUEUE.getQueueName());
        MessageConsumer queue = session.createConsumer(QUEUE), everyTopic = session.createConsumer(session.createTopic("#"));
        send(QUEUE, "queued");
        send(namesake, "published");
        expectOnly(queue, "queued");
        expectOnly(everyTopic, "published");
    }

    @Test
    void eachConsumerHasItsOwnSelector() throws Exception {
        send(QUEUE, "c1", "a1", "b1");
        MessageConsumer a = session().createConsumer(QUEUE, "name LIKE 'a%'"), b = session().createConsumer(QUEUE, "name LIKE 'b%'");
        send(QUEUE, "b2", "c2", "a2");
        expectOnly(a, "a1", "a2");
        expectOnly(b, "b1", "b2");
        expectOnly(session().createConsumer(QUEUE), "c1", "c2");
    }

    @Test
    void selectorFindsAMatchBehindManyUnwanted() throws Exception {
        Session session = session("jms.forceAsyncSend=true");
        MessageProducer producer = session.createProducer(QUEUE);
        producer.setDisableMessageID(true);
        for (int i = 0; i < 100_000; i++) producer.send(session.createTextMessage(Integer.toString(i)));
        send(session, QUEUE, "wanted");

        MessageConsumer picky = session().createConsumer(QUEUE, "name = 'wanted'");
        expect(picky, "wanted", 1);
        send(QUEUE, "wanted");
        picky.close();
        assertEquals(List.of("wanted"), browse(session().createBrowser(QUEUE, "name = 'wanted'")));
        expect(session(NO_PREFETCH).createConsumer(QUEUE), "0", 1);
    }

    @Test
    void browserLeavesMessages() throws Exception {
        Session session = session("jms.prefetchPolicy.queuePrefetch=0");
        QueueBrowser browser = session.createBrowser(QUEUE);
        assertEquals(List.of(), browse(browser));
        send(QUEUE, "a", "b", "c");
        assertEquals(List.of("a", "b", "c"), browse(browser));
        assertEquals(List.of("b"), browse(session.createBrowser(QUEUE, "name = 'b'")));
        expect(session.createConsumer(QUEUE), "a", 1);
        assertEquals(List.of("b", "c"), browse(browser));
    }

    @Test
    void browserReadsABacklogFromDisk() throws Exception {
        Session loader = session(Session.SESSION_TRANSACTED);
        send(loader, QUEUE, numbers(2500)); // more than one grant of credit
        loader.commit();
        broker.restart();
        assertIterableEquals(List.of(numbers(2500)), browse(session().createBrowser(QUEUE)));
    }

    @Test
    void fullStoreRefusesAndLosesNothing() throws Exception {
        broker.restart("--store-limit=32MiB");
        MessageProducer producer = sender().createProducer(QUEUE);
        String padding = " ".repeat(256 << 10);
        List<String> accepted = new ArrayList<>();
        assertThrows(ResourceAllocationException.class, () -> {
            for (String text : numbers(400)) {
                producer.send(sender().createTextMessage(text + padding));
                accepted.add(text);
            }
        });
        assertFalse(accepted.isEmpty());
        assertEquals(accepted, drain(session().createConsumer(QUEUE)).stream().map(String::strip).toList());
    }

    private static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Enumeration<?> all = browser.getEnumeration(); all.hasMoreElements(); ) texts.add(((TextMessage) all.nextElement()).getText());
        return texts;
    }
}
