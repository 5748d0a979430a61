// Programs that fork, exec, or end in other ways than by returning.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <string>
#include <thread>

#include "kernels.h"

static void work(int launches = 10) {
  launch_nothing(launches);
  OK(hipDeviceSynchronize());
}

static void tell(const char *name) { fclose(fopen(name, "w")); }

static void wait_for(const char *name) {
  for (int tries = 0; access(name, F_OK) != 0; tries++) {
    CHECK(tries < 6000);
    usleep(10000);
  }
}

static void reap(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

CASE(plain) { work(); }
CASE(aborts) { work(), abort(); }
CASE(killed) { work(), raise(SIGKILL); }
CASE(has_no_children) {
  signal(SIGCHLD, [](int) { _exit(3); });
  work();
  CHECK(waitpid(-1, nullptr, WNOHANG | __WALL) == -1);
}
// The only child that a launcher may find is its worker, even if it adopts orphans as a container's first process does.
CASE(adopts_orphans) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_t worker = fork();
  if (worker == 0) work(), exit(42);
  int status = 0;
  CHECK(wait(&status) == worker && WEXITSTATUS(status) == 42 && wait(nullptr) == -1);
}
CASE(killed_after_a_query) { work(), OK(hipPeekAtLastError()), raise(SIGKILL); }
CASE(exits_abruptly) { work(), _exit(42); }
CASE(execs) { work(), execl("/proc/self/exe", "endings", "plain", nullptr); }

CASE(waits) {
  signal(SIGINT, [](int) { signal(SIGINT, SIG_DFL), raise(SIGINT); });
  work();
  tell("ready");
  wait_for("go");
}

// Leaves its memory allocated, so that no row from before the wait changes after it.
CASE(copies_around_a_wait) {
  static char host[1 << 20];
  char *device;
  OK(hipMalloc(&device, sizeof host));
  for (int round = 0; round < 2; round++) {
    OK(hipMemcpy(device, host, sizeof host, hipMemcpyHostToDevice));
    OK(hipMemset(device, round, 4096));
    OK(hipMemcpy(host, device, 64, hipMemcpyDeviceToHost));
    work();
    wait_for("go");
  }
}

CASE(waits_twice) {
  work();
  wait_for("go");
  work();
  wait_for("stop");
  tell("survived");
}

static void stuck(hipStream_t, hipError_t, void *) {
  usleep(100000);
  tell("ready");
  wait_for("go");
}

CASE(hangs) {
  work();
  OK(hipStreamAddCallback(nullptr, stuck, nullptr, 0));
  OK(hipStreamSynchronize(nullptr));
}

CASE(forks_while_launching) {
  work(1);
  std::thread launcher([] { work(1999); });
  pid_t workers[4];
  for (auto &worker : workers)
    if ((worker = fork()) == 0) pause();
  for (auto worker : workers) CHECK(kill(worker, SIGTERM) == 0 && waitpid(worker, nullptr, 0) == worker);
  launcher.join();
}

// Eight children use the GPU at once, by fork and by spawn, and then their parent does.
CASE(family) {
  pid_t children[8];
  char name[] = "endings", plain[] = "plain", *arguments[] = {name, plain, nullptr};
  for (int index = 0; index < 8; index++) {
    if (index % 2) CHECK(posix_spawn(&children[index], "/proc/self/exe", nullptr, nullptr, arguments, environ) == 0);
    else if ((children[index] = fork()) == 0) work(), _exit(0);
  }
  for (auto child : children) reap(child);
  work();
}

// Each child needs the dynamic linker's locks, which no thread of the tracer may have held at the fork.
CASE(forks_and_loads) {
  work(1);
  for (int round = 0; round < 100; round++) {
    pid_t child = fork();
    if (child == 0) alarm(60), _exit(!dlopen("libutil.so.1", RTLD_NOW));
    reap(child);
  }
}

// As a daemon might. The driver's descriptors stay, since the GPU would go with them.
CASE(closes_descriptors) {
  close(1);
  work();
  for (int number = 3; number < 1024; number++) {
    char target[4096] = {};
    std::string link = "/proc/self/fd/" + std::to_string(number);
    if (readlink(link.c_str(), target, sizeof target - 1) > 0 && strstr(target, ".spool"))
      CHECK(dup2(creat("mine", 0600), number) == number);
  }
  // The collector looks for dead processes once a second.
  usleep(1300000);
  puts("to whatever has the number of stdout"), fflush(stdout);
  download(upload(counting(1 << 18)), 1 << 18);
  work();
}

CASE(outlived) {
  if (fork() == 0) {
    signal(SIGINT, SIG_IGN);
    work(3);
    tell("ready");
    wait_for("go");
    work(3);
    tell("survived");
    _exit(0);
  }
  wait_for("ready");
  work();
}

CASE(floods) {
  work();
  tell("ready");
  wait_for("go");
  for (int round = 0, device; round < 400000; round++) OK(hipGetDevice(&device));
  tell("survived");
}

// More incompressible data than a small disk holds.
CASE(uploads_noise) {
  for (unsigned seed = 1; seed <= 8; seed++) {
    Bytes bytes = noise(4 << 20, seed);
    OK(hipMemcpy(on_device<char>(bytes.size()), bytes.data(), bytes.size(), hipMemcpyHostToDevice));
  }
}
