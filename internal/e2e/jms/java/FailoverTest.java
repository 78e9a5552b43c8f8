import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.junit.jupiter.api.Test;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** These get three nodes and a failover: URL, which tries the first node first. */
class FailoverTest extends Fixture {
    /** SpringTest's invoices, while the node that all are connected to is killed. Each result still comes once. */
    @Test
    void spring() throws Exception {
        List<String> groups = List.of("Payment", "Audit");
        String[] all = numbers(60);
        for (String group : groups) sender().createSharedDurableConsumer(SpringTest.INVOICES, group).close();
        MessageConsumer committed = session(Session.SESSION_TRANSACTED).createConsumer(OTHER_QUEUE);
        send(SpringTest.INVOICES, Arrays.copyOf(all, 40));
        Set<String> declined = ConcurrentHashMap.newKeySet();
        CountDownLatch underWay = new CountDownLatch(20), killed = new CountDownLatch(1);
        List<DefaultMessageListenerContainer> containers = new ArrayList<>();
        for (String group : groups) {
            int cacheLevel = group.equals("Payment") ? DefaultMessageListenerContainer.CACHE_CONSUMER : DefaultMessageListenerContainer.CACHE_NONE;
            containers.add(SpringTest.start(this, group, cacheLevel, (invoice, session) -> {
                send(session, QUEUE, group + " " + invoice.getText());
                underWay.countDown();
                // One transaction of each group is surely open at the kill.
                if (invoice.getText().equals(all[30])) assertDoesNotThrow(() -> killed.await());
                if (invoice.getText().endsWith("5") && declined.add(invoice.getText())) throw new RuntimeException("declined");
            }));
        }
        try {
            assertTrue(underWay.await(PATIENCE, TimeUnit.MILLISECONDS));
            broker.killFirstNode();
        } finally {
            killed.countDown();
        }
        send(SpringTest.INVOICES, Arrays.copyOfRange(all, 40, all.length));

        List<String> want = new ArrayList<>(), results = new ArrayList<>();
        MessageConsumer reader = session().createConsumer(QUEUE);
        for (String group : groups) {
            for (String invoice : all) {
                want.add(group + " " + invoice);
                results.add(next(reader).getBody(String.class));
            }
        }
        containers.forEach(DefaultMessageListenerContainer::shutdown);
        assertEquals(want.stream().sorted().toList(), results.stream().sorted().toList());
        expectOnly(reader);

        // A consumer from before the kill has come along.
        send(OTHER_QUEUE, "after");
        assertEquals("after", next(committed).getBody(String.class));
    }

    /** A node without a majority closes the connection, so the send goes to another and does not throw. */
    @Test
    void leavesAMinority() throws Exception {
        Session session = session(as("app"));
        MessageConsumer consumer = session.createDurableConsumer(TOPIC, "sub");
        MessageProducer producer = session.createProducer(TOPIC);
        broker.cutOffFirstNode();
        producer.send(session.createTextMessage("once"));
        assertEquals("once", next(consumer).getBody(String.class));
        expectOnly(consumer);
    }
}
