// What the test programs share. Each program holds several cases, and its first argument picks one.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : failed(#condition, __FILE__, __LINE__, 0))
// Success is 0 in HIP, HSA and hipRTC alike.
#define OK(call) succeeded(static_cast<int>(call), #call, __FILE__, __LINE__)

[[noreturn]] inline void failed(const char *what, const char *file, int line, int status) {
  fprintf(stderr, "%s:%d: check failed: %s (status %d)\n", file, line, what, status);
  _Exit(1);
}

inline void succeeded(int status, const char *what, const char *file, int line) {
  if (status != 0) failed(what, file, line, status);
}

using Bytes = std::vector<unsigned char>;

// Bytes that differ for each seed, and that no shift or stride maps onto themselves.
inline Bytes noise(size_t size, unsigned seed) {
  Bytes bytes(size);
  for (auto &byte : bytes) byte = (seed = seed * 1664525 + 1013904223) >> 24;
  return bytes;
}

inline std::map<std::string, void (*)()> &cases() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define CASE(name)                                                      \
  static void name();                                                   \
  static const bool name##_registered = (cases()[#name] = name) != nullptr; \
  static void name()

int main(int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  CHECK(argc == 2 && cases().count(argv[1]));
  cases()[argv[1]]();
  puts("passed");
}
