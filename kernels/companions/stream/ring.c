// What a ring in shared memory needs and Python lacks: ordered counters, and a lock that tells
// whether the other end is alive.
#define _GNU_SOURCE
#include <fcntl.h>
#include <time.h>

#include "dialect/dialect.h"

#define SLEEP_NANOSECONDS 20000

// What was written before the store is there for whoever sees the new value.
void ring_store(u64 *counter, u64 value) { __atomic_store_n(counter, value, __ATOMIC_RELEASE); }

// The counter, once it has reached `wanted` or after that many sleeps.
u64 ring_await(const u64 *counter, u64 wanted, int sleeps) {
  u64 value;
  while ((value = __atomic_load_n(counter, __ATOMIC_ACQUIRE)) < wanted && sleeps-- > 0)
    nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, NULL);
  return value;
}

static struct flock on_byte(int byte) {
  return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

// These locks belong to an open file, not a process, and go when it is closed or its owner dies.
int ring_lock(int file, int byte) {
  struct flock lock = on_byte(byte);
  return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

int ring_is_locked(int file, int byte) {
  struct flock lock = on_byte(byte);
  return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void ring_unlock(int file) {
  fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
}
