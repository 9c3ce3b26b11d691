#include <cstdio>
#include <ctime>
#include <exception>

#include "check.hpp"

int main() {
  std::size_t passed = 0;
  for (const auto& [name, run] : check::tests()) {
    try {
      const std::clock_t start = std::clock();
      run();
      const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      std::printf("passed %s in %.1f s\n", name.c_str(), seconds);
      ++passed;
    } catch (const check::Failure& failure) {
      std::printf("FAILED %s: %s\n", name.c_str(), failure.message.c_str());
    } catch (const std::exception& error) {
      std::printf("FAILED %s: threw %s\n", name.c_str(), error.what());
    }
  }
  std::printf("%zu of %zu tests passed\n", passed, check::tests().size());
  return passed > 0 && passed == check::tests().size() ? 0 : 1;
}
