// Works in a leaf that has no frame, on the system stack, and in C.
package main

/*
#include <unistd.h>
_Bool starts_late __attribute__((weak));
void profiler_start(void);
int stackbeat_stop(void);
__attribute__((noinline)) void spin_in_c(void) { for (volatile int i = 0; i < 100000; i++) {} }
__attribute__((noinline)) void sleep_in_c(void) { usleep(150000); __asm__ volatile(""); }
*/
import "C"

import (
	"runtime"
	"syscall"
)

var sum uint64

func cpuTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

//go:noinline
func leaf() {
	for i := uint64(0); i < 5000000; i++ {
		sum = sum*31 + i
	}
}

//go:noinline
func callsLeaf() {
	for end := cpuTime() + 2e8; cpuTime() < end; {
		leaf()
	}
}

//go:noinline
func callsC() {
	for end := cpuTime() + 2e8; cpuTime() < end; {
		for i := 0; i < 50; i++ {
			C.spin_in_c()
		}
	}
}

//go:noinline
func readsStatistics() {
	// With more, most of the time would go to waking other threads.
	runtime.GOMAXPROCS(1)
	var statistics runtime.MemStats
	for end := cpuTime() + 4e8; cpuTime() < end; {
		for i := 0; i < 1000; i++ {
			runtime.ReadMemStats(&statistics)
		}
	}
}

//go:noinline
func sleepsInC() { C.sleep_in_c() }

func init() { runtime.LockOSThread() }

func main() {
	C.profiler_start()
	defer C.stackbeat_stop()
	callsLeaf()
	callsC()
	readsStatistics()
	sleepsInC()
}
