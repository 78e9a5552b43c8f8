import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import org.apache.qpid.jms.JmsTopic;
import org.junit.jupiter.api.Test;

/**
 * The rules of JMS for client IDs, names, no-local, replacing and unsubscribing.
 * The client checks conflicts within one connection itself, so the tests use two wherever JMS allows it.
 */
class RulesTest extends Fixture {
    @Test
    void clientIdHasOneUser() throws Exception {
        Connection holder = connect(as("app"));
        assertThrows(InvalidClientIDException.class, () -> connect(as("app")));
        try (Connection late = factory().createConnection()) {
            assertThrows(InvalidClientIDException.class, () -> late.setClientID("app"));
        }
        MessageConsumer consumer = holder.createSession().createConsumer(TOPIC);
        send(TOPIC, "undisturbed");
        expectOnly(consumer, "undisturbed");
        for (int i = 0; i < 8; i++) { // it is free as soon as close returns
            holder.close();
            holder = connect(as("app"));
        }
    }

    @Test
    void unsharedDurableNeedsClientId() throws Exception {
        Session session = session();
        assertThrows(jakarta.jms.IllegalStateException.class, () -> session.createDurableConsumer(TOPIC, "sub"));
    }

    @Test
    void unsharedDurableAdmitsOneConsumer() throws Exception {
        Connection connection = connect(as("app"));
        MessageConsumer first = connection.createSession().createDurableConsumer(TOPIC, "sub");
        refused(() -> connection.createSession().createDurableConsumer(TOPIC, "sub"));
        send(TOPIC, "a");
        expectOnly(first, "a");
    }

    @Test
    void idleDurablesClash() throws Exception {
        Session session = session(as("app"));
        session.createDurableConsumer(TOPIC, "unshared").close();
        session.createSharedDurableConsumer(TOPIC, "shared").close();
        send(TOPIC, "kept");
        for (Topic topic : List.of(TOPIC, OTHER_TOPIC)) {
            refused(() -> session.createSharedDurableConsumer(topic, "unshared"));
            refused(() -> session.createDurableConsumer(topic, "shared"));
        }
        expectOnly(session.createDurableConsumer(TOPIC, "unshared"), "kept");
        expectOnly(session.createSharedDurableConsumer(TOPIC, "shared"), "kept");
    }

    @Test
    void namespacesAreSeparate() throws Exception {
        Session named = session(as("app")), anonymous = session();
        List<MessageConsumer> consumers = List.of(
            named.createDurableConsumer(TOPIC, "sub"), named.createSharedConsumer(TOPIC, "sub"),
            named.createSharedDurableConsumer(TOPIC, "_sub"), // the shared non-durable's name in the admin API
            anonymous.createSharedDurableConsumer(TOPIC, "sub"), anonymous.createSharedConsumer(TOPIC, "sub"));
        send(TOPIC, "a", "b");
        for (MessageConsumer consumer : consumers) expectOnly(consumer, "a", "b");
    }

    @Test
    void idleUnsharedDurableIsReplaced() throws Exception {
        Session session = session(as("app"));
        session.createDurableConsumer(TOPIC, "sub").close();
        send(TOPIC, "old");
        startsEmpty(session.createDurableConsumer(OTHER_TOPIC, "sub"));
        startsEmpty(session.createDurableConsumer(OTHER_TOPIC, "sub", "name <> ''", false));
        startsEmpty(session.createDurableConsumer(OTHER_TOPIC, "sub", "name <> ''", true));
        expectOnly(session.createDurableConsumer(OTHER_TOPIC, "sub", "name <> ''", true), "backlog");
    }

    @Test
    void idleSharedDurableIsReplaced() throws Exception {
        for (Session session : List.of(session(), session(as("app")))) {
            session.createSharedDurableConsumer(TOPIC, "sub").close();
            send(TOPIC, "old");
            startsEmpty(session.createSharedDurableConsumer(OTHER_TOPIC, "sub"));
            startsEmpty(session.createSharedDurableConsumer(OTHER_TOPIC, "sub", "name <> ''"));
            expectOnly(session.createSharedDurableConsumer(OTHER_TOPIC, "sub", "name <> ''"), "backlog");
        }
    }

    /** Checks that a subscription is new and on OTHER_TOPIC alone, and leaves it idle with a backlog. */
    private void startsEmpty(MessageConsumer consumer) throws JMSException {
        send(TOPIC, "elsewhere");
        send(OTHER_TOPIC, "new");
        expectOnly(consumer, "new");
        consumer.close();
        send(OTHER_TOPIC, "backlog");
    }

    @Test
    void busySubscriptionIsNotReplaced() throws Exception {
        Session holder = session(), other = session(), named = session(as("app"));
        List<MessageConsumer> consumers = List.of(holder.createSharedDurableConsumer(TOPIC, "sub"),
            holder.createSharedConsumer(TOPIC, "sub"), named.createDurableConsumer(TOPIC, "sub"));
        refused(() -> other.createSharedDurableConsumer(OTHER_TOPIC, "sub"));
        refused(() -> other.createSharedDurableConsumer(TOPIC, "sub", "name = 'b'"));
        refused(() -> other.createSharedConsumer(OTHER_TOPIC, "sub"));
        refused(() -> other.createSharedConsumer(TOPIC, "sub", "name = 'b'"));
        refused(() -> named.createDurableConsumer(TOPIC, "sub", null, true));
        send(other, TOPIC, "a");
        for (MessageConsumer consumer : consumers) expectOnly(consumer, "a");
    }

    @Test
    void noLocalFollowsTheConnection() throws Exception {
        Connection connection = connect();
        Session session = connection.createSession();
        MessageConsumer noLocal = session.createConsumer(TOPIC, null, true), plain = session.createConsumer(TOPIC);
        send(connection.createSession(), TOPIC, "own");
        send(TOPIC, "foreign");
        expectOnly(noLocal, "foreign");
        expectOnly(plain, "own", "foreign");
    }

    @Test
    void noLocalFollowsTheClientIdOnADurable() throws Exception {
        try (Connection first = connect(as("app"))) {
            first.createSession().createDurableConsumer(TOPIC, "sub", null, true);
            send(first.createSession(), TOPIC, "own");
        }
        broker.restart();
        try (Connection second = connect(as("app"))) {
            send(second.createSession(), TOPIC, "own, later");
        }
        send(TOPIC, "foreign");
        expectOnly(session(as("app")).createDurableConsumer(TOPIC, "sub", null, true), "foreign");
    }

    @Test
    void unsubscribeNeedsADurableOfThisOwner() throws Exception {
        Session named = session(as("app")), anonymous = session();
        named.createDurableConsumer(TOPIC, "private").close();
        anonymous.createSharedDurableConsumer(TOPIC, "global").close();
        session().createSharedConsumer(TOPIC, "volatile");
        assertThrows(InvalidDestinationException.class, () -> named.unsubscribe("global"));
        for (String name : List.of("missing", "private", "volatile"))
            assertThrows(InvalidDestinationException.class, () -> anonymous.unsubscribe(name));
        named.unsubscribe("private");
        assertThrows(InvalidDestinationException.class, () -> named.unsubscribe("private"));
    }

    @Test
    void unsubscribeIsRefusedWhileConsumed() throws Exception {
        Session other = session();
        MessageConsumer consumer = session().createSharedDurableConsumer(TOPIC, "sub");
        refused(() -> other.unsubscribe("sub"));
        send(TOPIC, "a");
        expectOnly(consumer, "a");
        consumer.close();
        other.unsubscribe("sub");
    }

    @Test
    void unsubscribeIsRefusedWhileMessagesAreHeld() throws Exception {
        Session other = session();
        for (int mode : new int[] {Session.CLIENT_ACKNOWLEDGE, Session.SESSION_TRANSACTED}) {
            Session holder = session(mode);
            MessageConsumer consumer = holder.createSharedDurableConsumer(TOPIC, "sub");
            send(TOPIC, "a");
            Message held = next(consumer);
            consumer.close();
            refused(() -> other.unsubscribe("sub"));
            if (holder.getTransacted()) holder.commit();
            else held.acknowledge();
            holder.close();
            other.unsubscribe("sub");
        }
    }

    @Test
    void namesMayHave128Characters() throws Exception {
        String name = "Aé_.-$9z".repeat(16);
        Session session = session();
        session.createSharedDurableConsumer(TOPIC, name + "2").close();
        session.createSharedDurableConsumer(TOPIC, name).close();
        send(TOPIC, "a");
        session.unsubscribe(name + "2");
        expectOnly(session.createSharedDurableConsumer(TOPIC, name), "a");
    }

    @Test
    void badTopicsAreInvalidDestinations() throws Exception {
        Session session = session();
        for (String filter : List.of("a/#/b", "a+", "$glob/[a"))
            assertThrows(InvalidDestinationException.class, () -> session.createConsumer(new JmsTopic(filter)), filter);
        MessageProducer anonymous = session.createProducer(null);
        for (String name : List.of("a/+", "a/#", "$glob/a*", "$share/group/a")) {
            assertThrows(InvalidDestinationException.class, () -> send(session, new JmsTopic(name), "x"), name);
            assertThrows(InvalidDestinationException.class, () -> anonymous.send(new JmsTopic(name), session.createMessage()), name);
        }
        MessageConsumer consumer = session.createConsumer(TOPIC);
        anonymous.send(TOPIC, session.createTextMessage("still works"));
        expectOnly(consumer, "still works");
    }
}
