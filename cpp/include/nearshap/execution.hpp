#pragma once

#include <functional>
#include <stdexcept>

namespace nearshap {

// How one call may use the machine. No result depends on it.
struct Execution {
  // The most threads to use; 0 for as many as OpenMP allows. OpenMP's own limit always holds.
  int threads = 0;
  // Polled during long work, on the calling thread only. Return true to end with `Stopped`.
  std::function<bool()> stop;
};

struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("stopped by the caller") {}
};

// The number of threads that long work would run on.
int thread_count(const Execution& execution);

}  // namespace nearshap
