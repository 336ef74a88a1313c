// Which builds of the C kernels this processor can run.

#if defined(__x86_64__)
int runs_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

int runs_avx512(void) {
  return runs_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}
#else
int runs_avx2(void) { return 0; }
int runs_avx512(void) { return 0; }
#endif

#if defined(__aarch64__)
int runs_neon(void) { return 1; }
#else
int runs_neon(void) { return 0; }
#endif
