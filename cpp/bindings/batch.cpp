#include "nearshap/batch.hpp"

#include "common.hpp"

namespace nearshap::bindings {
namespace {

MatrixView<const std::byte> bytes(const py::array& array) {
  const char kind = array.dtype().kind();
  if (array.ndim() != 2 || !(array.flags() & py::array::c_style) || kind == 'O' || kind == 'V') {
    throw py::value_error("expected a C-ordered 2-D array of plain cells");
  }
  return {static_cast<const std::byte*>(array.data()), static_cast<std::size_t>(array.shape(0)),
          static_cast<std::size_t>(array.shape(1) * array.itemsize())};
}

py::array write(const Batch& self, const py::array& rows, const py::array& references,
                const Array<std::uint32_t>& column_players, int threads) {
  const auto x = bytes(rows), r = bytes(references);
  if (!rows.dtype().equal(references.dtype())) throw py::value_error("the dtypes must agree");
  py::array out(rows.dtype(), {static_cast<py::ssize_t>(self.size()), rows.shape(1)});
  const MatrixView<std::byte> cells{static_cast<std::byte*>(out.mutable_data()), self.size(),
                                    x.columns};
  const auto players = flat(column_players);
  released(threads,
           [&](const Execution& execution) { self.write_bytes(x, r, players, cells, execution); });
  return out;
}

Array<std::int64_t> sources(const Batch& self, std::size_t references) {
  auto out = empty<std::int64_t>(self.players(), self.size());
  const MatrixView<std::int64_t> cells{out.mutable_data(), self.players(), self.size()};
  released(1, [&](const Execution&) { self.sources(references, cells); });
  return out;
}

const Submodule submodule("batch", [](py::module_& m) {
  py::class_<Batch>(m, "Batch")
      .def("__len__", &Batch::size)
      .def("explained_row", &Batch::explained_row)
      .def("write", &write)
      .def("sources", &sources);
});

}  // namespace
}  // namespace nearshap::bindings
