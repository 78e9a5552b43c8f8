import java.io.*;
import java.lang.reflect.*;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.junit.jupiter.api.Test;

/**
 * Runs tests for the Go side, until standard input closes. It prints their names, then takes one connection per test.
 * Go sends "NAME AMQP_URL MQTT_URL AMQPS_URL DIR", first and after each "crash", "restart FLAGS" or "configure LINES",
 * or in a cluster "kill" or "cut".
 * The last answer is "pass" or a stack trace.
 */
final class Runner {
    public static void main(String[] classes) throws Exception {
        Map<String, Method> tests = new TreeMap<>();
        for (String name : classes)
            for (Method method : Class.forName(name + "Test").getDeclaredMethods())
                if (method.isAnnotationPresent(Test.class)) tests.put(name + "." + method.getName(), method);
        tests.keySet().forEach(name -> System.out.println("test " + name));
        ServerSocket listener = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
        System.out.println("listening 127.0.0.1:" + listener.getLocalPort());
        new Thread(() -> {
            try {
                while (true) {
                    Socket socket = listener.accept();
                    new Thread(() -> run(tests, socket)).start();
                }
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }).start();
        System.in.readAllBytes();
        System.exit(0);
    }

    private static void run(Map<String, Method> tests, Socket socket) {
        try (socket) {
            Broker broker = new Broker(socket);
            try {
                Method test = tests.get(broker.test);
                try (Fixture fixture = (Fixture) test.getDeclaringClass().getDeclaredConstructor().newInstance()) {
                    fixture.broker = broker;
                    test.invoke(fixture);
                }
                broker.out.println("pass");
            } catch (Throwable e) {
                (e instanceof InvocationTargetException ? e.getCause() : e).printStackTrace(broker.out);
                broker.out.flush();
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** One test's broker. Its ports change when it starts again. */
    static final class Broker {
        private final BufferedReader in;
        private final PrintWriter out;
        private String test;
        String amqp, mqtt, amqps, dir;

        private Broker(Socket socket) throws IOException {
            in = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
            out = new PrintWriter(socket.getOutputStream(), true, StandardCharsets.UTF_8);
            awaitStart();
        }

        /** SIGKILL, then a start on the same data. */
        void crash() throws IOException {
            out.println("crash");
            awaitStart();
        }

        /** SIGTERM, then a start on the same data with these flags. */
        void restart(String... flags) throws IOException {
            out.println("restart " + String.join(" ", flags));
            awaitStart();
        }

        /**
         * Starts again with this configuration file, or from the second call on reloads it. DIR in it has passwords
         * (ann and bob, each with "secret"), ca.pem, and server and carol with .pem and .key.
         */
        void configure(String file) throws IOException {
            out.println("configure " + file.replace('\n', '\t'));
            awaitStart();
        }

        /** SIGKILL, for good. */
        void killFirstNode() throws IOException {
            out.println("kill");
            awaitStart();
        }

        /** From the other nodes, but not from its clients. */
        void cutOffFirstNode() throws IOException {
            out.println("cut");
            awaitStart();
        }

        private void awaitStart() throws IOException {
            String[] words = in.readLine().split(" ", 5);
            test = words[0];
            if (!words[1].startsWith("failover:") || amqp == null) amqp = words[1];
            mqtt = words[2];
            amqps = words[3];
            dir = words[4];
        }
    }
}
