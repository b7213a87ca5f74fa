import dev.stackbeat.Labels;
import dev.stackbeat.Marker;
import java.util.concurrent.CountDownLatch;

/** Sets labels and markers under {@code stackbeat record}, and starts no profiler. */
public class Recorded {
    static volatile long sink;

    /** Goes on until a line of input comes. */
    static void working() throws Exception {
        while (System.in.available() == 0) {
            for (int step = 0; step < 1_000_000; step++) {
                sink += step;
            }
        }
    }

    static void waiting(CountDownLatch done) {
        try {
            done.await();
        } catch (InterruptedException unexpected) {
            throw new AssertionError(unexpected);
        }
    }

    @SuppressWarnings("try")
    public static void main(String[] arguments) throws Exception {
        CountDownLatch done = new CountDownLatch(1);
        Runnable waiter = () -> {
            Labels.set("step", "is-waiting");
            Marker.mark("tap");
            waiting(done);
        };
        new Thread(waiter, "a name that the kernel cuts").start();
        try (Marker span = Marker.span("frame"); Labels labels = Labels.of("step", "is-working")) {
            labels.apply();
            working();
        }
        done.countDown();
    }
}
