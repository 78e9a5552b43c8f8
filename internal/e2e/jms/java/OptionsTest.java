import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import org.apache.qpid.jms.*;
import org.junit.jupiter.api.Test;

/** What Rota adds to JMS. */
class OptionsTest extends Fixture {
    @Test
    void anyAllAndNamedDurables() throws Exception {
        Session session = session();
        Topic named = new JmsTopic("$durable/workers/orders");
        session.createConsumer(named).close();
        send(TOPIC, "kept");
        MessageConsumer first = session.createConsumer(named);
        expectOnly(first, "kept");
        MessageConsumer second = session.createConsumer(named), plain = session.createConsumer(TOPIC);
        MessageProducer producer = session.createProducer(TOPIC);
        producer.send(with("everyone", "rota_delivery", "all"));
        for (MessageConsumer consumer : List.of(first, second, plain)) expectOnly(consumer, "everyone");
        producer.send(with("someone", "rota_delivery", "any"));
        assertEquals(1, drain(first).size() + drain(second).size() + drain(plain).size());
        JMSException refusal = assertThrowsExactly(JMSException.class, () -> producer.send(with("x", "rota_delivery", "some")));
        assertTrue(refusal.getMessage().contains("rota_delivery is \"some\""), refusal::getMessage);
    }

    @Test
    void expiredMessageIsALiveDeadLetter() throws Exception {
        Session session = session();
        MessageConsumer letters = session.createSharedDurableConsumer(new JmsTopic("$SYS/failed/$queue/jobs"), "letters");
        session.createProducer(QUEUE).send(with("late", "rota_notify", "true"), DeliveryMode.PERSISTENT, 7, 1);
        Message letter = expect(letters, "late", 1);
        assertEquals(List.of(new JmsTopic("$SYS/failed/$queue/jobs"), "expired", "jobs", 0L, 7), List.of(letter.getJMSDestination(),
            letter.getStringProperty("rota_reason"), letter.getStringProperty("rota_subscription"), letter.getJMSExpiration(), letter.getJMSPriority()));
        session.createProducer(QUEUE).send(letter);
        expectOnly(session.createConsumer(QUEUE), "late");
    }

    @Test
    void policySetsOrderDeliveriesAndLife() throws Exception {
        broker.configure(policy("Topic", null, "*", "Publish,Subscribe") + "rota_dispatch = 'by-key'\nrota_max_deliveries = 2\nMaxMessageTimeToLive = 600\n");
        Session session = session(), transacted = session(Session.SESSION_TRANSACTED);
        MessageConsumer first = session.createConsumer(QUEUE), second = session().createConsumer(QUEUE);
        MessageProducer producer = session.createProducer(QUEUE);
        // With an odd number of groups, taking turns would split each of them.
        for (int i = 0; i < 3 * 25; i++) producer.send(with("g" + i % 25, "JMSXGroupID", "g" + i % 25));
        List<String> one = drain(first), two = drain(second);
        assertEquals(3 * 25, one.size() + two.size());
        assertTrue(!one.isEmpty() && !two.isEmpty() && Collections.disjoint(one, two), () -> one + " " + two);

        MessageConsumer letters = session.createConsumer(new JmsTopic("$SYS/failed/#")), worker = transacted.createConsumer(TOPIC);
        session.createProducer(TOPIC).send(session.createTextMessage("poison"), DeliveryMode.PERSISTENT, 4, 86_400_000);
        for (int delivery = 1; delivery <= 2; delivery++, transacted.rollback())
            assertEquals(System.currentTimeMillis() + 600_000, expect(worker, "poison", delivery).getJMSExpiration(), 100_000.0);
        assertEquals("redelivery-limit", expect(letters, "poison", 1).getStringProperty("rota_reason"));
        expectOnly(worker);
    }

    private Message with(String text, String name, String value) throws JMSException {
        Message message = sender().createTextMessage(text);
        message.setStringProperty(name, value);
        return message;
    }
}
