// CuPy's wheel links AMD's roctracer for `cupyx.profiler`, and Debian does not package it. No workload calls these.
void roctracer_start(void) {}
void roctracer_stop(void) {}
