import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.Selector;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

/** One thread for each way to wait. Each is named after its method, and waits until the program ends. */
public class Waiters {
    interface Wait {
        void run() throws Exception;
    }

    static final Object MONITOR = new Object();
    static final ReentrantLock LOCK = new ReentrantLock();
    static final List<Thread> THREADS = new ArrayList<>();
    static volatile int entered;

    static void inBlock() {
        synchronized (MONITOR) {
            entered++;
        }
    }

    static synchronized void inMethod() {
        entered++;
    }

    static void inWait() throws InterruptedException {
        Object condition = new Object();
        synchronized (condition) {
            while (true) condition.wait();
        }
    }

    static void inLock() {
        LOCK.lock();
    }

    static void inQueue() throws InterruptedException {
        new LinkedBlockingQueue<String>().poll(1, TimeUnit.HOURS);
    }

    static void inSleep() throws InterruptedException {
        TimeUnit.HOURS.sleep(1);
    }

    static void inRead(InputStream input) throws IOException {
        entered += input.read();
    }

    static void inAccept(ServerSocket server) throws IOException {
        server.accept();
    }

    static void inSelect(Selector selector) throws IOException {
        selector.select();
    }

    static void start(String name, Wait wait) {
        Thread thread = new Thread(() -> {
            try {
                wait.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        THREADS.add(thread);
    }

    public static void main(String[] arguments) throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        ServerSocket server = new ServerSocket(0, 1, loopback);
        Socket client = new Socket(loopback, server.getLocalPort());
        InputStream input = server.accept().getInputStream();
        Selector selector = Selector.open();
        LOCK.lock();
        synchronized (Waiters.class) {
            synchronized (MONITOR) {
                start("inBlock", Waiters::inBlock);
                start("inMethod", Waiters::inMethod);
                start("inWait", Waiters::inWait);
                start("inLock", Waiters::inLock);
                start("inQueue", Waiters::inQueue);
                start("inSleep", Waiters::inSleep);
                start("inRead", () -> inRead(input));
                start("inAccept", () -> inAccept(server));
                start("inSelect", () -> inSelect(selector));
                Thread.sleep(1500);
                client.getPort();
                System.exit(0);
            }
        }
    }
}
