/**
 * Stackbeat, an in-process sampling profiler. Begin with {@link dev.stackbeat.SamplingProfiler}.
 */
package dev.stackbeat;
