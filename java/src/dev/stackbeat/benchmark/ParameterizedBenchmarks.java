package dev.stackbeat.benchmark;

/**
 * What {@link Benchmarks#forEach} runs for each value of a parameter.
 *
 * @param <T> the parameter's type
 */
public interface ParameterizedBenchmarks<T> {
    /**
     * Prepares for one value, which is not timed, and measures one or more benchmarks with it.
     *
     * @param value the parameter's value
     * @throws Exception to fail this value and go on to the next
     */
    void measure(T value) throws Exception;
}
