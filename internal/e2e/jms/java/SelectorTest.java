import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import org.junit.jupiter.api.Test;

class SelectorTest extends Fixture {
    private static final List<String> MATCHING = List.of(
        "color = 'red' AND weight > 2.5", "count BETWEEN 1 AND 7", "count / 2 = 3", "count * big = 35000000000",
        "tiny + small = 3", "ratio = 0.5", "urgent", "color IN ('blue', 'red')", "color LIKE 'r_%'",
        "quote = 'it''s'", "code LIKE '5!%' ESCAPE '!'", "absent IS NULL", "absent = 1 OR urgent", "NOT (absent = 1 AND count = 0)",
        "JMSPriority = 7", "JMSDeliveryMode = 'PERSISTENT'", "JMSType = 'order'", "JMSCorrelationID = 'c-1'",
        "JMSMessageID LIKE 'ID:%'", "JMSTimestamp > 0", "JMSXGroupID = 'g' AND JMSXGroupSeq = 2", "JMSXDeliveryCount = 1", "");
    private static final List<String> NOT_MATCHING = List.of(
        "color = 'RED'", "Color = 'red'", "digits = 2", "count = '7'", "absent = 1", "NOT (absent = 1)", "absent NOT IN ('a')",
        "absent NOT LIKE 'a'", "color LIKE 'e'", "count NOT BETWEEN 1 AND 7", "JMSDeliveryMode = 'NON_PERSISTENT'");

    @Test
    void propertiesAndHeaders() throws Exception {
        Session session = session();
        Map<String, MessageConsumer> consumers = new HashMap<>();
        for (List<String> selectors : List.of(MATCHING, NOT_MATCHING))
            for (String selector : selectors) consumers.put(selector, session.createConsumer(TOPIC, selector));
        Message message = sender().createMessage();
        Map<String, Object> properties = Map.of("color", "red", "weight", 2.75, "ratio", 0.5f, "count", 7, "big", 5_000_000_000L,
            "tiny", (byte) 1, "small", (short) 2, "urgent", true, "quote", "it's", "code", "5%");
        for (var property : properties.entrySet()) message.setObjectProperty(property.getKey(), property.getValue());
        message.setStringProperty("digits", "2");
        message.setStringProperty("JMSXGroupID", "g");
        message.setIntProperty("JMSXGroupSeq", 2);
        message.setJMSType("order");
        message.setJMSCorrelationID("c-1");
        sender().createProducer(TOPIC).send(message, DeliveryMode.PERSISTENT, 7, 0);
        for (var entry : consumers.entrySet())
            assertEquals(MATCHING.contains(entry.getKey()), entry.getValue().receiveNoWait() != null, entry.getKey());
    }

    @Test
    void everySubscriptionTypeSelects() throws Exception {
        String selector = "name LIKE 'a%'";
        Session named = session(as("app")), anonymous = session();
        List<MessageConsumer> consumers = List.of(
            named.createConsumer(TOPIC, selector), named.createDurableConsumer(TOPIC, "unshared", selector, false),
            named.createSharedConsumer(TOPIC, "sub", selector), named.createSharedDurableConsumer(TOPIC, "sub", selector),
            anonymous.createSharedConsumer(TOPIC, "sub", selector), anonymous.createSharedDurableConsumer(TOPIC, "sub", selector));
        send(TOPIC, "b1", "a1", "b2", "a2");
        for (MessageConsumer consumer : consumers) expectOnly(consumer, "a1", "a2");
    }

    @Test
    void badSelectorIsRefused() throws Exception {
        assertThrows(InvalidSelectorException.class, () -> session().createConsumer(TOPIC, "name = = 1"));
        // No AMQP error becomes an InvalidSelectorException, so the broker's own refusal is a plain one.
        Session unchecked = session("jms.validateSelector=false");
        refused(() -> unchecked.createConsumer(TOPIC, "name = = 1"));
        refused(() -> unchecked.createConsumer(QUEUE, "name = = 1"));
        refused(() -> unchecked.createConsumer(TOPIC, "name = '" + "x".repeat(40_000) + "'"));
        send(unchecked, TOPIC, "still works");
    }
}
