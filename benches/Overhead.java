import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.time.Duration;
import java.util.Arrays;
import jdk.jfr.Recording;

/**
 * What profiling one busy thread, 40 frames deep, costs at 100 Hz. The machine's speed drifts by more
 * than that cost, so it is measured directly: the gaps in a loop that does nothing but read the
 * clock, plus the CPU time of all other threads. Half-second turns alternate in one JVM, and each
 * is set against the unprofiled turns before and after it.
 */
public class Overhead {
    private static final int ROUNDS = 31;
    /** Until then the compilers are busy with the profilers' own classes. */
    private static final int WARM_UP_ROUNDS = 4;
    private static final long TURN_NS = 500_000_000;
    /** A shorter step is the loop itself, and a longer one is another process's turn. */
    private static final long SHORTEST_GAP_NS = 500;
    private static final long LONGEST_GAP_NS = 500_000;

    private Overhead() {}

    private static long gapsUnder(int frames) {
        if (frames > 0) {
            return gapsUnder(frames - 1);
        }
        long gaps = 0;
        for (long last = System.nanoTime(), end = last + TURN_NS; last < end;) {
            long step = System.nanoTime() - last;
            gaps += step > SHORTEST_GAP_NS && step < LONGEST_GAP_NS ? step : 0;
            last += step;
        }
        return gaps;
    }

    private static long otherThreadsNs() throws IOException {
        long sum = 0;
        for (File task : new File("/proc/self/task").listFiles()) {
            if (Integer.parseInt(task.getName()) != SamplingProfiler.currentTid()) {
                sum += Long.parseLong(Files.readString(task.toPath().resolve("schedstat")).split(" ")[0]);
            }
        }
        return sum;
    }

    /** In percent of the turn. */
    private static double turn() throws Exception {
        // Starting is not what is measured.
        Thread.sleep(200);
        long others = otherThreadsNs();
        long gaps = gapsUnder(40);
        return 100.0 * (gaps + otherThreadsNs() - others) / TURN_NS;
    }

    private static double turnWithStackbeat() throws Exception {
        try (ProfilingSession session = SamplingProfiler.builder().rateHz(100).start()) {
            double percent = turn();
            session.flush();
            if (SamplingProfiler.getCounters().getSamples() < 30) {
                throw new IllegalStateException("too few samples: " + SamplingProfiler.getCounters());
            }
            return percent;
        }
    }

    private static double turnWithFlightRecorder() throws Exception {
        try (Recording recording = new Recording()) {
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(10));
            recording.start();
            return turn();
        }
    }

    private static String summary(double[] percents) {
        Arrays.sort(percents);
        return String.format("%.2f%% (quartiles %.2f to %.2f)", percents[ROUNDS / 2], percents[ROUNDS / 4], percents[ROUNDS * 3 / 4]);
    }

    public static void main(String[] args) throws Exception {
        double[] ours = new double[ROUNDS];
        double[] theirs = new double[ROUNDS];
        double before = turn();
        for (int round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
            double withOurs = turnWithStackbeat();
            double between = turn();
            double withTheirs = turnWithFlightRecorder();
            double after = turn();
            if (round >= 0) {
                ours[round] = withOurs - (before + between) / 2;
                theirs[round] = withTheirs - (between + after) / 2;
            }
            before = after;
        }
        System.out.println("Java overhead at 100 Hz: Stackbeat " + summary(ours) + ", Flight Recorder " + summary(theirs));
    }
}
