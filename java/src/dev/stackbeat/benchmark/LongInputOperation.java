package dev.stackbeat.benchmark;

/**
 * An {@link InputOperation} whose result is a number, which then needs no box.
 *
 * @param <T> the input
 */
public interface LongInputOperation<T> {
    /**
     * Does the work once.
     *
     * @param input the set-up's result, which this may change or use up
     * @return a value that depends on all of the work
     * @throws Exception to fail the benchmark
     */
    long call(T input) throws Exception;
}
