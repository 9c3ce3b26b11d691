#include <tuple>

#include "common.hpp"
#include "nearshap/kmeans.hpp"
#include "nearshap/sparse.hpp"

namespace nearshap::bindings {
namespace {

using Sparse = std::tuple<py::array, Array<std::int32_t>, Array<std::int64_t>>;

SparseView view(const Sparse& table) {
  const auto& [cells, columns, starts] = table;
  const bool numeric =
      std::string_view("biuf").find(cells.dtype().kind()) != std::string_view::npos;
  if (!numeric || !(cells.flags() & py::array::c_style)) {
    throw py::value_error("expected a contiguous array of numbers");
  }
  const std::span bytes(static_cast<const std::byte*>(cells.data()),
                        static_cast<std::size_t>(cells.nbytes()));
  return {bytes, flat(columns), flat(starts)};
}

py::tuple write_sparse(const Batch& batch, const Sparse& rows, const Sparse& references,
                       const Array<std::uint32_t>& column_players, int threads) {
  const py::dtype dtype = std::get<0>(rows).dtype();
  if (!dtype.equal(std::get<0>(references).dtype())) throw py::value_error("the dtypes must agree");
  const auto cell_bytes = static_cast<std::size_t>(dtype.itemsize());
  const SparseWriter writer(batch, view(rows), view(references), cell_bytes, flat(column_players));
  auto starts = empty<std::int64_t>(batch.size() + 1);
  const std::span offsets(starts.mutable_data(), batch.size() + 1);
  released(threads, [&](const Execution& execution) { writer.count(offsets, execution); });
  const auto entries = static_cast<std::size_t>(offsets.back());
  py::array cells(dtype, std::vector{static_cast<py::ssize_t>(entries)});
  auto columns = empty<std::int32_t>(entries);
  const std::span bytes(static_cast<std::byte*>(cells.mutable_data()), entries * cell_bytes);
  const std::span indices(columns.mutable_data(), entries);
  released(threads,
           [&](const Execution& execution) { writer.write(offsets, bytes, indices, execution); });
  return py::make_tuple(cells, columns, starts);
}

py::tuple summarise(const Array<double>& table, const Array<double>& weights,
                    const Array<double>& scale, const Array<std::uint8_t>& categorical,
                    std::size_t clusters, bool round, std::uint64_t seed, int threads) {
  const ConstMatrix cells = matrix(table);
  const Summary summary = released(threads, [&](const Execution& execution) {
    return kmeans(cells, flat(weights), flat(scale), flat(categorical), {clusters, round, seed},
                  execution);
  });
  auto centres = empty(summary.weights.size(), cells.columns),
       shares = empty(summary.weights.size());
  std::ranges::copy(summary.centres, centres.mutable_data());
  std::ranges::copy(summary.weights, shares.mutable_data());
  return py::make_tuple(centres, shares);
}

const Submodule submodule("tables", [](py::module_& m) {
  m.def("write_sparse", &write_sparse);
  m.def("kmeans", &summarise);
});

}  // namespace
}  // namespace nearshap::bindings
