import jakarta.jms.*;
import org.apache.qpid.jms.JmsConnectionFactory;

public class Worker {
    public static void main(String[] args) throws JMSException {
        String url = args[0], group = args[1];
        try (JMSContext jms = new JmsConnectionFactory(url).createContext(JMSContext.SESSION_TRANSACTED)) {
            JMSConsumer invoices = jms.createSharedDurableConsumer(jms.createTopic("invoices/#"), group);
            System.out.println(group + " is waiting");
            for (Message invoice; (invoice = invoices.receive()) != null; jms.commit()) {
                String body = invoice instanceof TextMessage text ? text.getText() : new String(invoice.getBody(byte[].class));
                System.out.println(group + " got " + body + " on " + invoice.getJMSDestination());
            }
        }
    }
}
