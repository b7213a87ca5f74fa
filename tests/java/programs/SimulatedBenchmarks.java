package dev.stackbeat.benchmark;

import java.io.File;
import java.util.Map;
import java.util.function.DoubleUnaryOperator;

/** Measures operations on a simulated clock, which only they advance, and prints the results by name. */
public final class SimulatedBenchmarks extends Meter {
    private static final Map<String, Object> RESULTS = Json.object();

    private long nowNs;

    private SimulatedBenchmarks() {}

    @Override
    long read() {
        return nowNs;
    }

    private long spend(double micros) {
        return nowNs += Math.round(micros * 1000);
    }

    private Loop costing(DoubleUnaryOperator microsAtSecond) {
        return Loop.ofLong(() -> spend(microsAtSecond.applyAsDouble(nowNs / 1e9)));
    }

    private void measure(String name, Loop loop, int maxWarmupMs, boolean isProfiled) throws Exception {
        Measurement measurement = new Measurement(loop, this, maxWarmupMs, 50);
        measurement.measure();
        if (isProfiled) {
            measurement.profile(measurement.roundIterations(), new File("trace.sbt"));
        }
        Map<String, Object> result = measurement.toJson("", name, Parameters.NONE);
        result.put("seconds", nowNs / 1e9);
        result.put("summary", measurement.summary());
        RESULTS.put(name, result);
    }

    private static void curve(String name, int maxWarmupMs, boolean isProfiled, DoubleUnaryOperator microsAtSecond) throws Exception {
        SimulatedBenchmarks clock = new SimulatedBenchmarks();
        clock.measure(name, clock.costing(microsAtSecond), maxWarmupMs, isProfiled);
    }

    /** A level warm-up ends at 0.5 s, its runs at 1 s, and their profile at 2 s. */
    private static void steps() throws Exception {
        for (int ms = 400; ms <= 1800; ms += 50) {
            double step = ms / 1e3;
            boolean isProfiled = ms > 900;
            curve("halves at " + ms, 8000, isProfiled, second -> second < step ? 100 : 50);
            curve("rises at " + ms, 8000, isProfiled, second -> second < step ? 100 : 150);
        }
    }

    private static void unsettled() throws Exception {
        curve("steps in the runs, with no time left", 600, false, second -> second < 0.8 ? 100 : 50);
        curve("steps in the profile, with no time left", 600, true, second -> second < 1.5 ? 100 : 50);
        curve("keeps stepping", 8000, false, second -> (int) (second / 0.3) % 2 == 0 ? 100 : 150);
        curve("keeps rising", 8000, false, second -> 100 + 100 * second);
    }

    private static void settled() throws Exception {
        curve("flat", 8000, false, second -> 100);
        curve("stalls in the warm-up", 8000, false, second -> second > 0.45 && second < 0.47 ? 900 : 100);
        curve("stalls in the runs", 8000, false, second -> second > 0.75 && second < 0.77 ? 900 : 100);
        curve("falls", 8000, false, second -> Math.max(100, 500 - 200 * second));
    }

    private static void setUp() throws Exception {
        SimulatedBenchmarks clock = new SimulatedBenchmarks();
        clock.measure("number", Loop.ofLong(() -> clock.spend(999), input -> clock.spend(1)), 8000, true);
        clock.nowNs = 0;
        clock.measure("object", Loop.of(() -> clock.spend(999), input -> clock.spend(1)), 8000, true);
    }

    public static void main(String[] arguments) throws Exception {
        SimulatedBenchmarks.class.getDeclaredMethod(arguments[0]).invoke(null);
        System.out.print(Json.text(RESULTS));
    }
}
