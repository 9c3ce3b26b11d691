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

// Writes batch after batch from the same two tables.
class Writer {
 public:
  Writer(py::array rows, py::array references, Array<std::uint32_t> column_players, int threads)
      : rows_(std::move(rows)),
        references_(std::move(references)),
        column_players_(std::move(column_players)),
        threads_(threads) {
    if (!rows_.dtype().equal(references_.dtype())) throw py::value_error("the dtypes must agree");
  }

  py::array operator()(const Batch& batch) {
    const auto x = bytes(rows_), r = bytes(references_);
    const MatrixView<std::byte> cells{room(batch.size() * x.columns), batch.size(), x.columns};
    const py::array out(rows_.dtype(), {static_cast<py::ssize_t>(batch.size()), rows_.shape(1)},
                        cells.data, memory_);
    const auto players = flat(column_players_);
    released(threads_, [&](const Execution& execution) {
      batch.write_bytes(x, r, players, cells, execution);
    });
    return out;
  }

 private:
  // Fresh pages cost more than filling them, so the last batch's are used again unless the model
  // has kept it: every view of a batch holds a reference to its memory.
  std::byte* room(std::size_t size) {
    constexpr std::size_t kAlignment = 64;
    if (memory_.ref_count() > 1 || static_cast<std::size_t>(memory_.size()) < size + kAlignment) {
      memory_ = empty<std::uint8_t>(size + size / 16 + kAlignment);
    }
    auto* first = reinterpret_cast<std::byte*>(memory_.mutable_data());
    return first + (0 - reinterpret_cast<std::uintptr_t>(first)) % kAlignment;
  }

  py::array rows_, references_;
  Array<std::uint32_t> column_players_;
  int threads_;
  Array<std::uint8_t> memory_;
};

Array<std::int64_t> sources(const Batch& self, std::size_t references) {
  auto out = empty<std::int64_t>(self.players(), self.size());
  const MatrixView<std::int64_t> cells{out.mutable_data(), self.players(), self.size()};
  released(1, [&](const Execution&) { self.sources(references, cells); });
  return out;
}

Array<std::int64_t> pairs(const Batch& self) {
  auto out = empty<std::int64_t>(2, self.size());
  const MatrixView<std::int64_t> cells{out.mutable_data(), 2, self.size()};
  self.for_each_strip(0, self.size(),
                      [&](const Strip& strip, auto, auto, std::size_t count, std::size_t at) {
                        std::fill_n(&cells(0, at), count, strip.row);
                        std::fill_n(&cells(1, at), count, strip.reference);
                      });
  return out;
}

const Submodule submodule("batch", [](py::module_& m) {
  py::class_<Batch>(m, "Batch")
      .def("__len__", &Batch::size)
      .def("explained_row", &Batch::explained_row)
      .def("pairs", &pairs)
      .def("sources", &sources);
  py::class_<Writer>(m, "Writer")
      .def(py::init<py::array, py::array, Array<std::uint32_t>, int>())
      .def("__call__", &Writer::operator());
});

}  // namespace
}  // namespace nearshap::bindings
