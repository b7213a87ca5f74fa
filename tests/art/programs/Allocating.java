import dev.stackbeat.benchmark.Benchmarks;
import java.io.File;
import java.util.Arrays;

/** Measures operations whose allocations are known, with and without a set-up that allocates more. */
public class Allocating {
    public static void main(String[] arguments) throws Exception {
        try (Benchmarks benchmarks = new Benchmarks(Allocating.class, new File("results"))) {
            benchmarks.maxWarmupMs(20).runs(3).profiledIterations(0);
            benchmarks.measureLong("nothing", () -> 1);
            benchmarks.measureLong("nothing after a set-up", () -> new byte[5000], input -> input.length);
            benchmarks.forEach("bytes", Arrays.asList(1024), size -> {
                benchmarks.measure("array", () -> new byte[size]);
                benchmarks.measure("array after a set-up", () -> new byte[5000], input -> new byte[size]);
            });
        }
    }
}
