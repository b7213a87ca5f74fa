//! Elapsed time that the profiler did not see, or in which a thread was stopped or had no CPU.
