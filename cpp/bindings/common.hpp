#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <span>
#include <vector>

#include "nearshap/execution.hpp"
#include "nearshap/matrix.hpp"

namespace nearshap::bindings {

namespace py = pybind11;

// A C-ordered, aligned array; anything else is converted on the way in.
template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast |
                                 py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

template <class T>
MatrixView<const T> matrix(const Array<T>& array) {
  if (array.ndim() != 2) throw py::value_error("expected a 2-D array");
  return {array.data(), static_cast<std::size_t>(array.shape(0)),
          static_cast<std::size_t>(array.shape(1))};
}

template <class T>
std::span<const T> flat(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// A new array whose cells are not set.
template <class T = double, class... Sizes>
Array<T> empty(Sizes... sizes) {
  return Array<T>(std::vector<py::ssize_t>{static_cast<py::ssize_t>(sizes)...});
}

// Runs `work(execution)` with the GIL released. Ctrl-C ends it with KeyboardInterrupt.
template <class Work>
auto released(int threads, Work&& work) {
  using Clock = std::chrono::steady_clock;
  const auto check_signals = [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return false;
    last = Clock::now();
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return false;
  };
  const py::gil_scoped_release no_gil;
  return work(Execution{threads, check_signals});
}

// Each binding file declares one of these to fill its own submodule of `nearshap._core`.
struct Submodule {
  Submodule(const char* name, void (*bind)(py::module_&));
};

}  // namespace nearshap::bindings
