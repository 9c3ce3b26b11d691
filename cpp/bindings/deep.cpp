#include <array>
#include <tuple>

#include "common.hpp"
#include "nearshap/pooled_convolution.hpp"

namespace nearshap::bindings {
namespace {

using SavedByPooling = std::tuple<Array<float>, Array<float>, Array<std::int64_t>>;

PooledConvolution::Activations pooling_activations(const SavedByPooling& saved) {
  const auto& [convolved, pooled, winners] = saved;
  return {matrix(convolved), matrix(pooled), matrix(winners)};
}

const Submodule submodule("deep", [](py::module_& m) {
  using Axis = std::array<std::size_t, 4>;
  py::class_<PooledConvolution>(m, "PooledConvolution")
      .def(py::init([](Axis h, Axis w, const Array<float>& weights, const Array<float>& factors,
                       std::size_t pooled_height) {
        return PooledConvolution({h[0], h[1], h[2], h[3]}, {w[0], w[1], w[2], w[3]},
                                 matrix(weights), flat(factors), pooled_height);
      }))
      .def("backward", [](const PooledConvolution& self, const SavedByPooling& rows,
                          const SavedByPooling& references, const Array<float>& multipliers,
                          int threads) {
        const auto x = pooling_activations(rows), r = pooling_activations(references);
        const auto given = matrix(multipliers);
        auto result = empty<float>(given.rows, self.inputs());
        const MatrixView<float> view{result.mutable_data(), given.rows, self.inputs()};
        released(threads,
                 [&](const Execution& execution) { self.backward(x, r, given, view, execution); });
        return result;
      });
});

}  // namespace
}  // namespace nearshap::bindings
