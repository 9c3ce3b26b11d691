#include <map>
#include <string>

#include "common.hpp"

namespace nearshap::bindings {
namespace {

auto& submodules() {
  static std::map<std::string, void (*)(py::module_&)> registry;
  return registry;
}

}  // namespace

Submodule::Submodule(const char* name, void (*bind)(py::module_&)) { submodules()[name] = bind; }

}  // namespace nearshap::bindings

PYBIND11_MODULE(_core, core) {
  core.doc() = "The compiled core of nearshap. Private: use the classes in `nearshap`.";
  core.def("thread_count", [](int threads) { return nearshap::thread_count({threads, {}}); });
  for (const auto& [name, bind] : nearshap::bindings::submodules()) {
    auto submodule = core.def_submodule(name.c_str());
    bind(submodule);
  }
}
