/* One way to run each in-process profiler. $PROFILER is stackbeat, gperftools, pprof-rs or empty,
   and $PROFILER_LIBRARY its library. With any other name these do nothing. */
#pragma once

void profiler_load(void);
/* Samples at $PROFILER_HZ into the file "profile". */
void profiler_start(void);
/* Writes the profile of one that does not do so as it stops. */
void profiler_save(void);
void profiler_stop(void);
