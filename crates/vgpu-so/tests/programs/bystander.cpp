// What a program sees of the library without a ROCm runtime.
#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <string>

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

// The kind of file that every way of asking agrees on, or 0 if each finds none.
static unsigned kind(const std::string &name) {
  const char *path = name.c_str();
  struct stat plain = {}, of_link = {}, relative = {};
  struct statx extended = {};
  int results[] = {stat(path, &plain), lstat(path, &of_link), fstatat(AT_FDCWD, path, &relative, 0),
                   statx(AT_FDCWD, path, 0, STATX_TYPE, &extended), access(path, R_OK), faccessat(AT_FDCWD, path, R_OK, 0)};
  for (int result : results) CHECK(result == results[0] && (result == 0 || errno == ENOENT));
  for (unsigned mode : {of_link.st_mode, relative.st_mode, unsigned(extended.stx_mode)})
    CHECK((mode & S_IFMT) == (plain.st_mode & S_IFMT));
  return plain.st_mode & S_IFMT;
}

CASE(the_gpus_files_exist) {
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes";
  CHECK(kind(nodes + "/2") == S_IFDIR && kind(nodes + "/2/properties") == S_IFREG && kind(nodes + "/3") == 0);
  CHECK(kind("/dev/kfd") == S_IFCHR && kind("/dev/dri/renderD177") == S_IFCHR && kind("/dev/dri/renderD178") == 0);
  CHECK(kind("/") == S_IFDIR && kind("/no such file") == 0);
  CHECK(openat(AT_FDCWD, (nodes + "/2/gpu_id").c_str(), O_RDONLY) >= 0);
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
