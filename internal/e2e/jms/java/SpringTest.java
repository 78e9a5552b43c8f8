import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.qpid.jms.JmsTopic;
import org.junit.jupiter.api.Test;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/**
 * Payment and Audit each get every invoice, through two transacted workers each. Without a cached consumer, Spring
 * closes it after every message, which releases all that it had prefetched.
 */
class SpringTest extends Fixture {
    static final Topic INVOICES = new JmsTopic("Invoice");
    private static final String[] ALL = numbers(24);
    private static final String FAILS_ONCE = ALL[5];

    @Test
    void cachedConsumers() throws Exception {
        process(DefaultMessageListenerContainer.CACHE_CONSUMER);
    }

    @Test
    void cachedSessions() throws Exception {
        process(DefaultMessageListenerContainer.CACHE_SESSION);
    }

    @Test
    void nothingCached() throws Exception {
        process(DefaultMessageListenerContainer.CACHE_NONE);
    }

    private void process(int cacheLevel) throws Exception {
        List<String> groups = List.of("Payment", "Audit");
        for (String group : groups) sender().createSharedDurableConsumer(INVOICES, group).close();
        send(INVOICES, Arrays.copyOf(ALL, ALL.length / 2));
        List<String> deliveries = new CopyOnWriteArrayList<>();
        List<DefaultMessageListenerContainer> containers = new ArrayList<>();
        for (String group : groups) {
            containers.add(start(this, group, cacheLevel, (invoice, session) -> {
                int count = invoice.getIntProperty("JMSXDeliveryCount");
                deliveries.add(group + " " + invoice.getText() + " #" + count);
                send(session, QUEUE, group + " " + invoice.getText());
                if (group.equals("Payment") && invoice.getText().equals(FAILS_ONCE) && count == 1) throw new RuntimeException("declined");
            }));
        }
        send(INVOICES, Arrays.copyOfRange(ALL, ALL.length / 2, ALL.length));

        List<String> wantResults = new ArrayList<>(), results = new ArrayList<>();
        List<String> wantDeliveries = new ArrayList<>(List.of("Payment " + FAILS_ONCE + " #2"));
        MessageConsumer committed = session().createConsumer(QUEUE);
        for (String group : groups) {
            for (String invoice : ALL) {
                wantResults.add(group + " " + invoice);
                wantDeliveries.add(group + " " + invoice + " #1");
                results.add(next(committed).getBody(String.class));
            }
        }
        containers.forEach(DefaultMessageListenerContainer::shutdown);
        assertEquals(wantResults.stream().sorted().toList(), results.stream().sorted().toList());
        assertEquals(wantDeliveries.stream().sorted().toList(), deliveries.stream().sorted().toList());
        expectOnly(committed);
        for (String group : groups) expectOnly(session().createSharedDurableConsumer(INVOICES, group));
    }

    static DefaultMessageListenerContainer start(Fixture test, String group, int cacheLevel, SessionAwareMessageListener<TextMessage> listener) {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(test.factory());
        container.setDestination(INVOICES);
        container.setSubscriptionName(group);
        container.setSubscriptionShared(true);
        container.setSubscriptionDurable(true);
        container.setSessionTransacted(true);
        container.setCacheLevel(cacheLevel);
        container.setConcurrentConsumers(2);
        container.setReceiveTimeout(200);
        container.setErrorHandler(declined -> {});
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        test.opened.push(container::shutdown);
        container.start();
        return container;
    }
}
