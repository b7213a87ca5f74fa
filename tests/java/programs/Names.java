import java.lang.management.ManagementFactory;
import java.util.concurrent.CountDownLatch;

/** Threads whose names the kernel cannot hold, or is never told. */
public class Names {
    static volatile long sink;

    static void compute() {
        long endNs = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() + 100_000_000;
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < endNs) {
            for (int i = 0; i < 100_000; i++) {
                sink += i;
            }
        }
    }

    static void inMain() { compute(); }
    static void inFirstTask() { compute(); }
    static void inSecondTask() { compute(); }
    static void inUnicode() { compute(); }
    static void inEndless() { compute(); }
    static void inRenamed() { compute(); }

    static void inWait(CountDownLatch latch) {
        try {
            latch.await();
        } catch (InterruptedException unexpected) {
            throw new AssertionError(unexpected);
        }
    }

    static void run(String name, Runnable work) throws InterruptedException {
        Thread thread = new Thread(work, name);
        thread.start();
        thread.join();
    }

    public static void main(String[] arguments) throws InterruptedException {
        CountDownLatch latch = new CountDownLatch(1);
        Thread renamed = new Thread(() -> { inWait(latch); inRenamed(); }, "order-service-pool-waiting");
        renamed.start();
        inMain();
        run("order-service-pool-first", () -> {
            inFirstTask();
            Thread.currentThread().setName("order-service-pool-second");
            inSecondTask();
            if (arguments.length > 0) {
                Thread.currentThread().setName("order-service-pool-marking");
                dev.stackbeat.Marker.mark("done");
            }
        });
        run("größer-als-15-bytes-注文-𝒰", Names::inUnicode);
        run(new String(new char[1000]).replace('\0', 'é'), Names::inEndless);
        renamed.setName("named-by-another-thread");
        latch.countDown();
    }
}
