package dev.stackbeat.benchmark;

/**
 * Code under test that takes what a set-up step has made for it.
 *
 * @param <T> the input
 */
public interface InputOperation<T> {
    /**
     * Does the work once.
     *
     * @param input the set-up's result, which this may change or use up
     * @return a value that depends on all of the work
     * @throws Exception to fail the benchmark
     */
    Object call(T input) throws Exception;
}
