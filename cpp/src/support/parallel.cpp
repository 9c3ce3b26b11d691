#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(_OPENMP) && !defined(_WIN32)
#include <pthread.h>
#endif
#ifdef __linux__
#include <sched.h>
#endif

namespace nearshap {
namespace {

// Tuned: a range is long enough to hide the cost of claiming it, and short enough to balance.
constexpr double kRangeNanos = 1e5;
// Tuned beside LightGBM: the least work for one thread, and for threading at all. Where a model's
// own idle workers hold the cores, a new thread waits about 3 ms for its turn.
constexpr double kThreadNanos = 5e5, kSerialNanos = 6e6;

#ifdef _OPENMP
// OpenMP's workers do not survive a fork, and a child that waits for them hangs.
std::atomic<bool> forked{false};
#ifndef _WIN32
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });
#endif

int allowed_threads() { return forked ? 1 : omp_get_max_threads(); }

// Runs `work(is_calling_thread)` on a team whose workers do not spin afterwards. A runtime's pooled
// workers otherwise spin for 9 ms (GCC's) to 200 ms (LLVM's), which starves a threaded model.
template <class Work>
void run_team(int threads, Work work) {
#if defined(KMP_VERSION_MAJOR)
  // LLVM's and Intel's runtimes have a spinning time for each calling thread.
  const int spinning_time = kmp_get_blocktime();
  kmp_set_blocktime(0);
#pragma omp parallel num_threads(threads)
  work(omp_get_thread_num() == 0);
  kmp_set_blocktime(spinning_time);
#elif defined(__GNUC__)
  // In GCC's runtime the workers of a nested region come from no pool, and end with it.
#pragma omp parallel num_threads(1)
#pragma omp parallel num_threads(threads)
  work(omp_get_thread_num() == 0);
#else
  // MSVC's runtime would run a nested region on one thread.
#pragma omp parallel num_threads(threads)
  work(omp_get_thread_num() == 0);
#endif
}
#else
// As OpenMP would have it: the process's limit, or else the cores that it may use.
int allowed_threads() {
  static const int allowed = [] {
    if (const char* limit = std::getenv("OMP_NUM_THREADS"); limit && std::atoi(limit) > 0)
      return std::atoi(limit);
#ifdef __linux__
    if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
    return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1u));
  }();
  return allowed;
}

// The same on threads of its own, which need no runtime and end with the work.
template <class Work>
void run_team(int threads, Work work) {
  std::vector<std::thread> helpers;
  helpers.reserve(static_cast<std::size_t>(threads));
  try {
    while (static_cast<int>(helpers.size()) + 1 < threads) helpers.emplace_back(work, false);
  } catch (const std::system_error&) {  // those that did start share the work
  }
  work(true);
  for (std::thread& helper : helpers) helper.join();
}
#endif

}  // namespace

int thread_count(const Execution& execution) {
  return execution.threads > 0 ? std::min(execution.threads, allowed_threads()) : allowed_threads();
}

void parallel_for(const Execution& execution, std::size_t count, double item_nanos,
                  const std::function<void(std::size_t, std::size_t)>& body) {
  const auto grain = static_cast<std::size_t>(kRangeNanos / std::max(item_nanos, 0.1)) + 1;
  std::atomic<std::size_t> next{0};
  const auto work = [&](bool polls) {
    for (std::size_t begin; (begin = next.fetch_add(grain)) < count;) {
      if (polls && execution.stop && execution.stop()) throw Stopped();
      body(begin, std::min(count, begin + grain));
    }
  };
  const auto ranges = (count + grain - 1) / grain;
  const double nanos = static_cast<double>(count) * item_nanos;
  const double earned = nanos < kSerialNanos ? 1 : nanos / kThreadNanos;
  const int threads = static_cast<int>(std::min(
      {static_cast<double>(thread_count(execution)), static_cast<double>(ranges), earned}));
  if (threads > 1) {
    std::exception_ptr failure;
    std::atomic<bool> failed{false};
    run_team(threads, [&](bool polls) {
      try {
        work(polls);
      } catch (...) {
        next = count;
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    return;
  }
  work(true);
}

}  // namespace nearshap
