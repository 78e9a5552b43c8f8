import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.eclipse.paho.mqttv5.client.*;
import org.eclipse.paho.mqttv5.client.persist.MemoryPersistence;
import org.eclipse.paho.mqttv5.common.*;
import org.eclipse.paho.mqttv5.common.packet.*;
import org.junit.jupiter.api.Test;

/** MQTT and JMS on the same topics and subscriptions. */
class MqttTest extends Fixture {
    private static final String SHARED = "$SharedSubscription/sub/orders";

    @Test
    void devicesFeedASharedDurable() throws Exception {
        Session session = session();
        Topic readings = session.createTopic("devices/+/heat");
        session.createSharedDurableConsumer(readings, "sub", "unit = 'C'").close();
        Device device = new Device("sensor", false);
        for (String unit : List.of("F", "C")) {
            MqttProperties properties = new MqttProperties();
            properties.setContentType("application/json");
            properties.setUserProperties(List.of(new UserProperty("unit", unit), new UserProperty("JMSType", "reading")));
            properties.setCorrelationData("c-1".getBytes(UTF_8));
            properties.setResponseTopic("devices/7/commands");
            properties.setMessageExpiryInterval(3600L);
            device.client.publish("devices/7/heat", new MqttMessage("{\"é\": 21}".getBytes(UTF_8), 1, false, properties));
        }
        broker.crash();

        session = session();
        MessageConsumer consumer = session.createSharedDurableConsumer(readings, "sub", "unit = 'C'");
        Message message = expect(consumer, "{\"é\": 21}", 1);
        assertEquals(session.createTopic("devices/7/heat"), message.getJMSDestination());
        assertEquals(session.createTopic("devices/7/commands"), message.getJMSReplyTo());
        assertEquals(List.of("C", "reading", "c-1", DeliveryMode.PERSISTENT),
            List.of(message.getObjectProperty("unit"), message.getJMSType(), message.getJMSCorrelationID(), message.getJMSDeliveryMode()));
        assertEquals(System.currentTimeMillis() + 3_600_000, message.getJMSExpiration(), 200_000.0);
        expectOnly(consumer);
    }

    @Test
    void plainPayloadIsBytes() throws Exception {
        byte[] payload = {0, -1, 7};
        MessageConsumer consumer = session().createConsumer(TOPIC);
        new Device("sensor", false).client.publish("orders", payload, 0, false);
        BytesMessage message = assertInstanceOf(BytesMessage.class, next(consumer));
        assertArrayEquals(payload, message.getBody(byte[].class));
        assertEquals(DeliveryMode.NON_PERSISTENT, message.getJMSDeliveryMode());
    }

    @Test
    void deviceAnswersAJmsRequest() throws Exception {
        Device device = new Device("valve", false);
        device.client.subscribe("orders", 1);
        Session session = session();
        TemporaryQueue replies = session.createTemporaryQueue();
        Message request = session.createTextMessage("open");
        request.setIntProperty("percent", 40);
        request.setJMSReplyTo(replies);
        session.createProducer(TOPIC).send(request, DeliveryMode.PERSISTENT, 4, 3_600_000);

        MqttMessage got = next(device.inbox);
        MqttProperties properties = got.getProperties();
        assertEquals("open", new String(got.getPayload(), UTF_8));
        assertEquals(1, got.getQos());
        assertEquals(List.of(new UserProperty("percent", "40")), properties.getUserProperties());
        assertEquals(3600, properties.getMessageExpiryInterval(), 200.0);

        MqttProperties answer = new MqttProperties();
        answer.setCorrelationData(properties.getCorrelationData());
        answer.setPayloadFormat(true);
        device.client.publish(properties.getResponseTopic(), new MqttMessage("opened".getBytes(UTF_8), 1, false, answer));
        assertEquals(request.getJMSMessageID(), expect(session.createConsumer(replies), "opened", 1).getJMSCorrelationID());
    }

    @Test
    void workersOfBothKindsShareASubscription() throws Exception {
        for (boolean durable : new boolean[] {false, true}) {
            Device device = new Device("worker-" + durable, durable);
            device.client.subscribe(SHARED, 1);
            Session session = session();
            MessageConsumer consumer = durable ? session.createSharedDurableConsumer(TOPIC, "sub") : session.createSharedConsumer(TOPIC, "sub");
            send(TOPIC, numbers(40));
            List<String> all = drain(consumer);
            assertTrue(!all.isEmpty() && all.size() < 40, "JMS got " + all.size() + " of 40");
            while (all.size() < 40) all.add(new String(next(device.inbox).getPayload(), UTF_8));
            assertEquals(List.of(numbers(40)), all.stream().sorted().toList());
        }
    }

    @Test
    void offlineMqttSharerKeepsTheSubscription() throws Exception {
        Device device = new Device("worker", true);
        device.client.subscribe(SHARED, 1);
        Session session = session();
        session.createSharedDurableConsumer(TOPIC, "sub").close();
        device.client.disconnect(0);
        broker.restart(); // MQTT does not confirm a disconnect, but now the sharer is surely offline
        Session later = session();
        send(TOPIC, "kept");
        refused(() -> later.createSharedDurableConsumer(OTHER_TOPIC, "sub"));
        refused(() -> later.createSharedDurableConsumer(TOPIC, "sub", "name = 'a'"));
        later.unsubscribe("sub");
        assertEquals("kept", new String(next(new Device("worker", true).inbox).getPayload(), UTF_8));
    }

    @Test
    void unsubscribeLeavesAConnectedMqttSharer() throws Exception {
        Device device = new Device("worker", true);
        device.client.subscribe(SHARED, 1);
        Session session = session();
        session.createSharedDurableConsumer(TOPIC, "sub").close();
        session.unsubscribe("sub");
        send(TOPIC, "kept");
        assertEquals("kept", new String(next(device.inbox).getPayload(), UTF_8));
    }

    @Test
    void idleJmsSharerKeepsTheSubscription() throws Exception {
        Session session = session();
        session.createSharedDurableConsumer(TOPIC, "sub").close();
        Device device = new Device("worker", true);
        device.client.subscribe(SHARED, 1);
        device.client.unsubscribe(SHARED);
        send(TOPIC, "kept");
        expectOnly(session.createSharedDurableConsumer(TOPIC, "sub"), "kept");
    }

    private final class Device implements MqttCallback {
        final BlockingQueue<MqttMessage> inbox = new LinkedBlockingQueue<>();
        final MqttClient client;

        Device(String id, boolean persistent) throws MqttException {
            client = new MqttClient(broker.mqtt, id, new MemoryPersistence());
            client.setTimeToWait(PATIENCE);
            client.setCallback(this);
            MqttConnectionOptions options = new MqttConnectionOptions();
            options.setCleanStart(!persistent);
            options.setSessionExpiryInterval(persistent ? 3600L : 0L);
            client.connect(options);
            opened.push(() -> client.disconnect(0));
        }

        public void messageArrived(String topic, MqttMessage message) { inbox.add(message); }
        public void disconnected(MqttDisconnectResponse response) {}
        public void mqttErrorOccurred(MqttException e) {}
        public void deliveryComplete(IMqttToken token) {}
        public void connectComplete(boolean reconnect, String url) {}
        public void authPacketArrived(int reason, MqttProperties properties) {}
    }
}
