import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Has a thread in each kind of wait until the program ends. The methods that wait are overloads. */
public class Views {
    static final Object HELD = new Object();
    static final CountDownLatch LISTED = new CountDownLatch(5);

    static void stall() {
        synchronized (HELD) {
            HELD.notify();
        }
    }

    static void stall(Object monitor) throws InterruptedException {
        synchronized (monitor) {
            while (true) monitor.wait();
        }
    }

    static void stall(long ms) throws InterruptedException {
        Thread.sleep(ms);
    }

    static void stall(String blocker, int[] unused) {
        while (true) LockSupport.park(blocker);
    }

    static void stall(File unused) {
        Waits.poll(1_000_000);
    }

    static void start(int kind) {
        Thread thread = new Thread(() -> {
            SamplingProfiler.addToWhitelist(SamplingProfiler.currentTid());
            LISTED.countDown();
            try {
                if (kind == 0) stall();
                if (kind == 1) stall(new Object());
                if (kind == 2) stall(1_000_000L);
                if (kind == 3) stall("", null);
                if (kind == 4) stall(new File(""));
            } catch (InterruptedException unexpected) {
                throw new AssertionError(unexpected);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        System.loadLibrary("app");
        int tracers = SamplingProfiler.TRACER_JAVA | SamplingProfiler.TRACER_NATIVE;
        if (!SamplingProfiler.startProfiling(tracers, 10, 100, true, true)) throw new AssertionError();
        synchronized (HELD) {
            for (int kind = 0; kind < 5; kind++) start(kind);
            LISTED.await();
            // The first walks load the unwind tables, which takes long on a busy machine.
            SamplingProfiler.getSession().sampleAllThreads(20_000);
            Thread.sleep(1500);
            SamplingProfiler.stopProfiling();
        }
        SamplingProfiler.writeTrace(new File("trace.sbt"));
    }
}
