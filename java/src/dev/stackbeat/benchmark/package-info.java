/** Microbenchmarks with a profile of each, for the JVM and Android. Start at {@link dev.stackbeat.benchmark.Benchmarks}. */
package dev.stackbeat.benchmark;
