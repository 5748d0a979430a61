// What a program sees of the library without a ROCm runtime.
#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "check.h"

static const unsigned long GET_VERSION = _IOR('K', 1, unsigned[2]);

static int entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  CHECK(folder);
  while (dirent *entry = readdir(folder)) count += entry->d_name[0] != '.';
  OK(closedir(folder));
  return count;
}

CASE(other_files_are_untouched) {
  unsigned version[2];
  int descriptors = entries("/proc/self/fd");
  errno = EDOM;
  int file = open("/dev/null", O_RDONLY);
  CHECK(file >= 0 && errno == EDOM);
  CHECK(ioctl(file, GET_VERSION, version) == -1 && errno == ENOTTY);
  CHECK(!fopen("/sys/devices/virtual/kfd/kfd/topology-not", "r") && errno == ENOENT);
  OK(close(file));
  CHECK(entries("/proc/self/fd") == descriptors && entries("/proc/self/task") == 1);
}

CASE(errno_is_as_libc_leaves_it) {
  unsigned version[2];
  errno = EDOM;
  int kfd = open("/dev/kfd", O_RDWR);
  CHECK(kfd >= 0 && ioctl(kfd, GET_VERSION, version) == 0 && version[0] == 1 && errno == EDOM);
  CHECK(entries("/sys/devices/virtual/kfd/kfd/topology/nodes") == 2 && errno == EDOM);
  CHECK(ioctl(kfd, GET_VERSION, nullptr) == -1 && errno == EFAULT);
  CHECK(ioctl(kfd, _IOR('K', 0x7f, int), version) == -1 && errno == EINVAL);
  CHECK(!fopen("/sys/devices/virtual/kfd/kfd/topology/nodes/2/gpu_id", "r") && errno == ENOENT);
}

CASE(a_child_cannot_use_its_parents_driver) {
  unsigned version[2];
  int kfd = open("/dev/kfd", O_RDWR), status;
  if (fork() == 0) {
    int own = open("/dev/kfd", O_RDWR);
    CHECK(ioctl(kfd, GET_VERSION, version) == -1 && ioctl(own, GET_VERSION, version) == 0);
    exit(0);
  }
  CHECK(wait(&status) > 0 && status == 0 && ioctl(kfd, GET_VERSION, version) == 0);
}
