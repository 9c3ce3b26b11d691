#include <cstdio>
#include <exception>

#include "check.hpp"

int main() {
  std::size_t passed = 0;
  for (const auto& [name, run] : check::tests()) {
    try {
      run();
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
