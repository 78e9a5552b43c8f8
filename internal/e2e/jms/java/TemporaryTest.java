import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import org.apache.qpid.jms.*;
import org.junit.jupiter.api.Test;

class TemporaryTest extends Fixture {
    @Test
    void requestAndReply() throws Exception {
        Session client = session(), server = session();
        MessageConsumer requests = server.createConsumer(QUEUE);
        for (Destination replies : List.of(client.createTemporaryQueue(), client.createTemporaryTopic())) {
            MessageConsumer consumer = client.createConsumer(replies);
            Message request = client.createMessage();
            request.setJMSReplyTo(replies);
            client.createProducer(QUEUE).send(request);
            Destination replyTo = next(requests).getJMSReplyTo();
            assertEquals(replies, replyTo);
            send(server, replyTo, "reply");
            assertEquals(replies, expect(consumer, "reply", 1).getJMSDestination());
            assertThrows(InvalidDestinationException.class, () -> server.createConsumer(replyTo));
        }
    }

    @Test
    void queueKeepsMessagesAndTopicDoesNot() throws Exception {
        Session session = session();
        Destination queue = session.createTemporaryQueue(), topic = session.createTemporaryTopic();
        send(queue, "a");
        send(topic, "a");
        expectOnly(session.createConsumer(session.createTemporaryQueue()));
        expectOnly(session.createConsumer(queue), "a");
        expectOnly(session.createConsumer(topic));
    }

    @Test
    void endsWithDeleteOrItsConnection() throws Exception {
        Connection owner = connect();
        Session session = owner.createSession();
        TemporaryQueue deletedQueue = session.createTemporaryQueue();
        TemporaryTopic deletedTopic = session.createTemporaryTopic();
        List<Destination> others = List.of(session.createTemporaryQueue(), session.createTemporaryTopic());
        MessageProducer anonymous = sender().createProducer(null);
        Message message = sender().createMessage();

        MessageConsumer consumer = session.createConsumer(deletedQueue);
        assertThrows(JMSException.class, deletedQueue::delete);
        consumer.close();
        // The client would refuse the very objects that it deleted, without asking the broker.
        List<Destination> deleted = List.of(new JmsTemporaryQueue(deletedQueue.getQueueName()),
            new JmsTemporaryTopic(deletedTopic.getTopicName()));
        deletedQueue.delete();
        deletedTopic.delete();
        for (Destination gone : deleted) assertThrows(InvalidDestinationException.class, () -> anonymous.send(gone, message));

        session.close();
        for (Destination alive : others) anonymous.send(alive, message);
        owner.close();
        for (Destination gone : others) assertThrows(InvalidDestinationException.class, () -> send(gone, "late"));
    }
}
