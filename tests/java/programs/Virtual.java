import dev.stackbeat.HangCapture;
import dev.stackbeat.Labels;
import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;

/** Virtual SCENE [api]: requests on virtual threads, which leave their carriers deep in a call chain. */
public class Virtual {
    static final Object MONITOR = new Object();
    static volatile long sink;
    static volatile Object garbage;

    /** The calling thread's CPU time. For a virtual thread it is the carrier's. */
    static native long carrierNs();

    /** Long work reads the clock seldom, since that is time in the kernel, which precise samples do not see. */
    static void compute(long ns) {
        long endNs = carrierNs() + ns;
        do {
            for (long round = 0; round <= ns / 200_000; round++) {
                for (int i = 0; i < 500; i++) {
                    sink += i;
                }
                garbage = new byte[2000];
            }
        } while (carrierNs() < endNs);
    }

    static void pause(int turn) throws InterruptedException {
        switch (turn % 8) {
            case 0 -> LockSupport.parkNanos(1000);
            case 1 -> {
                // From JDK 24 the JVM itself takes the thread off its carrier for both of these.
                synchronized (MONITOR) {
                    if (turn % 128 == 1) {
                        MONITOR.wait(1);
                    }
                    Thread.yield();
                }
            }
            default -> Thread.yield();
        }
    }

    /** Its last arguments are passed on the stack, between the frames. */
    static void descend(int depth, int turn, long ns, long a, long b, long c, long d, long e, long f)
            throws InterruptedException {
        if (depth == 0) {
            pause(turn);
            compute(ns);
        } else {
            descend(depth - 1, turn, ns, b, c, d, e, f, a);
        }
        sink += a;
    }

    static void light(int turns, long ns) throws InterruptedException {
        for (int turn = 0; turn < turns; turn++) {
            descend(29, turn, ns, 1, 2, 3, 4, 5, 6);
        }
    }

    /** More turns and not longer ones: on a shared core, the handler that read its clock more often would miss more ticks. */
    static void heavy(int turns, long ns) throws InterruptedException {
        for (int turn = 0; turn < 3 * turns; turn++) {
            descend(29, turn, ns, 1, 2, 3, 4, 5, 6);
        }
    }

    static Void request(boolean isHeavy, int turns, long ns) throws InterruptedException {
        Labels.set("handler", isHeavy ? "heavy" : "light");
        if (isHeavy) {
            heavy(turns, ns);
        } else {
            light(turns, ns);
        }
        return null;
    }

    static void serve(int requests, int turns, long ns) {
        try (ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int i = 0; i < requests; i++) {
                boolean isHeavy = i % 2 == 1;
                executor.submit(() -> request(isHeavy, turns, ns));
            }
        }
    }

    /** Far more threads than there is room for sets of labels, each with its own, and none clears it. */
    static void labelMany() throws InterruptedException {
        Semaphore room = new Semaphore(1000);
        for (int i = 0; i < 50_000; i++) {
            String id = "request-" + i;
            room.acquire();
            Thread.startVirtualThread(() -> {
                Labels.set("id", id);
                Thread.yield();
                room.release();
            });
        }
        room.acquire(1000);
    }

    /** Threads that have ended hold all the room for sets of labels. */
    static void fillRoom() throws InterruptedException {
        CountDownLatch labelled = new CountDownLatch(9000);
        try (ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int i = 0; i < 9000; i++) {
                String id = "request-" + i;
                executor.submit(() -> {
                    Labels.set("id", id);
                    labelled.countDown();
                    labelled.await();
                    return null;
                });
            }
        }
    }

    /** A saved set is the virtual thread's own, and a thread that has none gets none from its carrier. */
    static void handOver() throws InterruptedException {
        Labels[] saved = new Labels[1];
        Thread.startVirtualThread(() -> {
            Labels.set("handler", "first");
            Labels.set("gone", "soon");
            HangCapture.beginWork(1);
            Thread.yield();
            compute(50_000_000);
            Labels.remove("gone");
            saved[0] = Labels.current();
        }).join();
        Thread.startVirtualThread(Virtual::unlabelled).join();
        Thread.startVirtualThread(() -> {
            saved[0].apply();
            saved[0].close();
            Thread.yield();
            continued();
            Labels.clear();
            unlabelled();
        }).join();
    }

    static void unlabelled() {
        compute(100_000_000);
    }

    static void continued() {
        compute(100_000_000);
    }

    @SuppressWarnings("try")
    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("carrier");
        File file = new File("stackbeat.sbt");
        try (ProfilingSession session =
                arguments.length > 1 ? SamplingProfiler.builder().precise(true).rateHz(1000).file(file).start() : null) {
            switch (arguments[0]) {
                // Long enough for 3,000 samples where they come only at the kernel's tick, as under qemu.
                case "shares" -> serve(80, 4, 20_000_000);
                case "brief" -> serve(200, 150, 1000);
                case "overflow" -> {
                    fillRoom();
                    handOver();
                }
                default -> {
                    labelMany();
                    handOver();
                }
            }
        }
    }
}
