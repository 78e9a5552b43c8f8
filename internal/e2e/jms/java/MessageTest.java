import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.junit.jupiter.api.Test;

class MessageTest extends Fixture {
    @Test
    void everyBodyTypeLiveAndFromDisk() throws Exception {
        byte[] large = new byte[3 << 20]; // several frames
        new Random(1).nextBytes(large);
        Session session = sender();
        BytesMessage bytes = session.createBytesMessage();
        bytes.writeBytes(large);
        MapMessage map = session.createMapMessage();
        map.setLong("total", 120);
        map.setChar("grade", 'é');
        StreamMessage stream = session.createStreamMessage();
        stream.writeBoolean(true);
        stream.writeDouble(1.5);
        MessageConsumer live = session().createConsumer(TOPIC);
        MessageProducer producer = session.createProducer(null);
        for (Message message : List.of(session.createTextMessage("grüß 😀"), session.createTextMessage(), bytes, map, stream,
                session.createObjectMessage(new UUID(1, 2)), session.createMessage())) {
            producer.send(TOPIC, message);
            producer.send(QUEUE, message);
        }
        expectBodies(live, large);
        broker.restart();
        expectBodies(session().createConsumer(QUEUE), large);
    }

    private static void expectBodies(MessageConsumer consumer, byte[] large) throws JMSException {
        assertEquals("grüß 😀", ((TextMessage) next(consumer)).getText());
        assertNull(((TextMessage) next(consumer)).getText());
        assertArrayEquals(large, ((BytesMessage) next(consumer)).getBody(byte[].class));
        assertEquals(Map.of("total", 120L, "grade", 'é'), ((MapMessage) next(consumer)).getBody(Map.class));
        StreamMessage stream = (StreamMessage) next(consumer);
        assertEquals(List.of(true, 1.5), List.of(stream.readObject(), stream.readObject()));
        assertEquals(new UUID(1, 2), ((ObjectMessage) next(consumer)).getObject());
        assertEquals(org.apache.qpid.jms.message.JmsMessage.class, next(consumer).getClass());
    }

    @Test
    void headersAndPropertiesArriveUnchanged() throws Exception {
        Map<String, Object> properties = Map.of("a", true, "b", (byte) -1, "c", (short) 2, "d", 3, "e", 4L, "f", 5f, "g", 6.0, "h", "7");
        Message sent = sender().createMessage();
        for (var property : properties.entrySet()) sent.setObjectProperty(property.getKey(), property.getValue());
        sent.setJMSCorrelationID("c-1");
        sent.setJMSType("order");
        sent.setJMSReplyTo(OTHER_QUEUE);
        MessageConsumer consumer = session().createConsumer(TOPIC);
        for (int mode : new int[] {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT}) {
            sender().createProducer(TOPIC).send(sent, mode, 4, 3_600_000);
            Message got = next(consumer);
            for (String name : properties.keySet()) assertEquals(properties.get(name), got.getObjectProperty(name));
            assertEquals(headers(sent), headers(got));
        }
    }

    private static List<Object> headers(Message m) throws JMSException {
        return List.of(m.getJMSMessageID(), m.getJMSTimestamp(), m.getJMSCorrelationID(), m.getJMSType(), m.getJMSReplyTo(),
            m.getJMSDestination(), m.getJMSDeliveryMode(), m.getJMSExpiration(), m.getJMSPriority());
    }

    @Test
    void priorityIsCarriedAndDoesNotReorder() throws Exception {
        MessageProducer producer = sender().createProducer(QUEUE);
        for (int priority = 0; priority <= 9; priority++) producer.send(sender().createMessage(), DeliveryMode.PERSISTENT, priority, 0);
        MessageConsumer consumer = session().createConsumer(QUEUE);
        for (int priority = 0; priority <= 9; priority++) assertEquals(priority, next(consumer).getJMSPriority());
    }

    @Test
    void timeToLive() throws Exception {
        Session session = session("jms.localMessageExpiry=false"); // or the client would hide a failure
        session.createSharedDurableConsumer(TOPIC, "sub").close();
        MessageProducer producer = sender().createProducer(null);
        for (Destination to : List.of(QUEUE, TOPIC)) {
            producer.send(to, sender().createTextMessage("brief"), DeliveryMode.PERSISTENT, 4, 100);
            producer.send(to, sender().createTextMessage("lasting"), DeliveryMode.PERSISTENT, 4, 3_600_000);
        }
        Thread.sleep(1000);
        expectOnly(session.createConsumer(QUEUE), "lasting");
        expectOnly(session.createSharedDurableConsumer(TOPIC, "sub"), "lasting");
    }

    @Test
    void deliveryDelay() throws Exception {
        Session session = session();
        for (Destination to : List.of(QUEUE, TOPIC)) {
            MessageConsumer consumer = session.createConsumer(to);
            sendDelayed(to, "much later", 3_600_000);
            send(to, "now");
            long due = sendDelayed(to, "soon", 700);
            expect(consumer, "now", 1);
            assertEquals(due, expect(consumer, "soon", 1).getJMSDeliveryTime());
            assertTrue(System.currentTimeMillis() >= due, "it came early");
            expectOnly(consumer);
        }
    }

    @Test
    void delayedMessageGoesToTheSubscriptionsAtItsSending() throws Exception {
        Session session = session();
        MessageConsumer early = session.createConsumer(TOPIC);
        sendDelayed(TOPIC, "a", 700);
        MessageConsumer late = session.createConsumer(TOPIC);
        expect(early, "a", 1);
        expectOnly(late);
    }

    @Test
    void delaySurvivesACrash() throws Exception {
        sendDelayed(QUEUE, "much later", 3_600_000);
        long due = sendDelayed(QUEUE, "soon", 1500);
        broker.crash();
        MessageConsumer consumer = session().createConsumer(QUEUE);
        expect(consumer, "soon", 1);
        assertTrue(System.currentTimeMillis() >= due, "it came early");
        expectOnly(consumer);
    }

    private long sendDelayed(Destination to, String text, long delay) throws JMSException {
        MessageProducer producer = sender().createProducer(to);
        producer.setDeliveryDelay(delay);
        Message message = sender().createTextMessage(text);
        producer.send(message);
        return message.getJMSDeliveryTime();
    }

    @Test
    void asynchronousSendsCompleteInOrder() throws Exception {
        BlockingQueue<Object> outcomes = new LinkedBlockingQueue<>();
        CompletionListener listener = new CompletionListener() {
            public void onCompletion(Message message) { outcomes.add(message); }
            public void onException(Message message, Exception e) { outcomes.add(e); }
        };
        MessageProducer producer = sender().createProducer(QUEUE);
        for (String text : numbers(50)) producer.send(sender().createTextMessage(text), listener);
        for (String text : numbers(50)) assertEquals(text, assertInstanceOf(TextMessage.class, next(outcomes)).getText());
        expectOnly(session().createConsumer(QUEUE), numbers(50));
    }
}
