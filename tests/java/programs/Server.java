import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.logging.LogManager;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.GZIPOutputStream;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.apache.catalina.Context;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;

/** Server SECONDS [virtual]: Tomcat on loopback, with clients that keep it busy for so long. */
public class Server {
    static final Pattern PRICE = Pattern.compile("(\\d+)\\.(\\d\\d)");

    static class Orders extends HttpServlet {
        private static final long serialVersionUID = 1;

        static String order(int number) {
            return String.format("{\"order\": %d, \"price\": %.2f}", number, number * 1.07);
        }

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response)
                throws IOException {
            try {
                // A virtual thread goes on from here with most of its frames in the heap.
                Thread.sleep(1);
                String text =
                        IntStream.range(0, Integer.parseInt(request.getParameter("count")))
                                .mapToObj(Orders::order)
                                .filter(order -> PRICE.matcher(order).find())
                                .sorted()
                                .collect(Collectors.joining(","));
                byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
                response.setIntHeader("Digest", MessageDigest.getInstance("SHA-256").digest(bytes)[0]);
                try (OutputStream out = new GZIPOutputStream(response.getOutputStream())) {
                    out.write(bytes);
                }
            } catch (Exception failure) {
                throw new IOException(failure);
            }
        }
    }

    static void askUntil(int port, long endNs) {
        byte[] buffer = new byte[4096];
        try {
            do {
                URI uri = URI.create("http://127.0.0.1:" + port + "/orders?count=60");
                try (InputStream in = ((HttpURLConnection) uri.toURL().openConnection()).getInputStream()) {
                    while (in.read(buffer) >= 0) {}
                }
            } while (System.nanoTime() < endNs);
        } catch (IOException failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        LogManager.getLogManager().reset();
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir("tomcat");
        Connector connector = tomcat.getConnector();
        connector.setPort(0);
        connector.setProperty("address", "127.0.0.1");
        // qemu has timers for only 32 threads.
        connector.setProperty("minSpareThreads", "2");
        connector.setProperty("maxThreads", "4");
        if (arguments.length > 1) {
            Object executor = Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
            connector.getProtocolHandler().setExecutor((Executor) executor);
        }
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "orders", new Orders());
        context.addServletMappingDecoded("/orders", "orders");
        tomcat.start();

        long endNs = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000;
        List<Thread> clients = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            clients.add(new Thread(() -> askUntil(connector.getLocalPort(), endNs), "client-" + i));
        }
        clients.forEach(Thread::start);
        for (Thread client : clients) {
            client.join();
        }
        tomcat.stop();
        tomcat.destroy();
    }
}
