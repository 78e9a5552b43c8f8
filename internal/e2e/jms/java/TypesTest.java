import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import org.junit.jupiter.api.Test;

/** The six subscription types: who gets what, and when each ends. */
class TypesTest extends Fixture {
    @Test
    void unsharedNonDurable() throws Exception {
        Session session = session();
        send(TOPIC, "before");
        MessageConsumer first = session.createConsumer(TOPIC), second = session().createConsumer(TOPIC);
        send(TOPIC, "a", "b");
        expectOnly(first, "a", "b");
        expectOnly(second, "a", "b");
        first.close();
        send(TOPIC, "missed");
        expectOnly(session.createConsumer(TOPIC));
        expectOnly(second, "missed");
    }

    @Test
    void unsharedDurable() throws Exception {
        Connection connection = connect(as("app"));
        MessageConsumer consumer = connection.createSession().createDurableConsumer(TOPIC, "sub");
        send(TOPIC, "live");
        expectOnly(consumer, "live");
        connection.close();
        send(TOPIC, "a", "b");
        expectOnly(session(as("stranger")).createDurableConsumer(TOPIC, "sub"));

        Session session = session(as("app"));
        consumer = session.createDurableConsumer(TOPIC, "sub");
        expectOnly(consumer, "a", "b");
        consumer.close();
        send(TOPIC, "discarded");
        session.unsubscribe("sub");
        expectOnly(session.createDurableConsumer(TOPIC, "sub"));
    }

    @Test
    void privateSharedNonDurable() throws Exception {
        Connection connection = connect(as("app"));
        shareWhileConsumed(connection.createSession(), connection.createSession(), session(as("stranger")));
    }

    @Test
    void globalSharedNonDurable() throws Exception {
        shareWhileConsumed(session(), session(), session(as("stranger")));
    }

    @Test
    void privateSharedDurable() throws Exception {
        Connection connection = connect(as("app"));
        shareUntilUnsubscribed(connection.createSession(), connection.createSession(), session());
    }

    @Test
    void globalSharedDurable() throws Exception {
        shareUntilUnsubscribed(session(), session(), session(as("stranger")));
    }

    @Test
    void departingMembersMessagesGoToTheOthers() throws Exception {
        Connection leaver = connect(NO_PREFETCH);
        MessageConsumer first = leaver.createSession(Session.CLIENT_ACKNOWLEDGE).createSharedConsumer(TOPIC, "sub");
        send(TOPIC, "a");
        expect(first, "a", 1);
        MessageConsumer second = session().createSharedConsumer(TOPIC, "sub");
        expectOnly(second);
        leaver.close();
        expect(second, "a", 2);
    }

    @Test
    void wildcards() throws Exception {
        Session session = session();
        MessageConsumer level = session.createConsumer(session.createTopic("plant/+/heat"));
        MessageConsumer rest = session.createSharedConsumer(session.createTopic("plant/#"), "rest");
        MessageConsumer durable = session.createSharedDurableConsumer(session.createTopic("+/b/#"), "durable");
        MessageConsumer glob = session.createConsumer(session.createTopic("$glob/*/[!c]/h??t"));
        for (String name : List.of("plant/a/heat", "plant/c/heat", "plant/a/flow", "shop/b/heat")) send(session.createTopic(name), name);
        assertEquals(session.createTopic("plant/a/heat"), next(level).getJMSDestination());
        expectOnly(level, "plant/c/heat");
        expectOnly(rest, "plant/a/heat", "plant/c/heat", "plant/a/flow");
        expectOnly(durable, "shop/b/heat");
        expectOnly(glob, "plant/a/heat", "shop/b/heat");
    }

    private void shareWhileConsumed(Session one, Session two, Session stranger) throws JMSException {
        MessageConsumer first = one.createSharedConsumer(TOPIC, "sub"), second = two.createSharedConsumer(TOPIC, "sub");
        share(first, second, stranger.createSharedConsumer(TOPIC, "sub"));
        send(TOPIC, "discarded");
        second.close();
        send(TOPIC, "missed");
        expectOnly(one.createSharedConsumer(TOPIC, "sub"));
    }

    private void shareUntilUnsubscribed(Session one, Session two, Session stranger) throws JMSException {
        MessageConsumer first = one.createSharedDurableConsumer(TOPIC, "sub"), second = two.createSharedDurableConsumer(TOPIC, "sub");
        share(first, second, stranger.createSharedDurableConsumer(TOPIC, "sub"));
        second.close();
        send(TOPIC, "a", "b");
        first = one.createSharedDurableConsumer(TOPIC, "sub");
        expectOnly(first, "a", "b");
        first.close();
        send(TOPIC, "discarded");
        two.unsubscribe("sub");
        expectOnly(one.createSharedDurableConsumer(TOPIC, "sub"));
    }

    /** Two members split the messages while a stranger of the same name gets all. Then the first member leaves. */
    private void share(MessageConsumer first, MessageConsumer second, MessageConsumer stranger) throws JMSException {
        send(TOPIC, numbers(40));
        List<String> all = drain(first), others = drain(second);
        assertFalse(all.isEmpty() || others.isEmpty(), "one member got everything");
        all.addAll(others);
        Collections.sort(all);
        assertEquals(List.of(numbers(40)), all);
        expectOnly(stranger, numbers(40));

        first.close();
        send(TOPIC, "x", "y");
        expectOnly(second, "x", "y");
    }
}
