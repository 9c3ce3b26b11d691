#pragma once

#include <cmath>
#include <map>
#include <source_location>
#include <span>
#include <string>

namespace check {

// Not a std::exception, so that `throws` cannot take it for the error it expects.
struct Failure {
  std::string message;
};

inline auto& tests() {
  static std::map<std::string, void (*)()> registry;
  return registry;
}

struct Test {
  Test(const char* name, void (*run)()) { tests()[name] = run; }
};

#define TEST(name)                             \
  void name();                                 \
  const check::Test name##_entry(#name, name); \
  void name()

using Where = std::source_location;

[[noreturn]] inline void fail(const std::string& message, Where where) {
  throw Failure{where.file_name() + (":" + std::to_string(where.line())) + ": " + message};
}

inline void that(bool condition, Where where = Where::current()) {
  if (!condition) fail("is false", where);
}

inline void near(double actual, double expected, double tolerance = 1e-9,
                 Where where = Where::current()) {
  if (std::abs(actual - expected) <= tolerance) return;
  fail(std::to_string(actual) + " is not " + std::to_string(expected), where);
}

inline void near(std::span<const double> actual, std::span<const double> expected,
                 double tolerance = 1e-9, Where where = Where::current()) {
  if (actual.size() != expected.size()) fail("the sizes differ", where);
  for (std::size_t i = 0; i < actual.size(); ++i) near(actual[i], expected[i], tolerance, where);
}

// `work` must throw an `Error` whose message holds `words`.
template <class Error, class Work>
void throws(const std::string& words, Work work, Where where = Where::current()) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string(error.what()).find(words) == std::string::npos) fail(error.what(), where);
    return;
  }
  fail("nothing was thrown", where);
}

}  // namespace check
