#include <optional>

#include "common.hpp"
#include "nearshap/job.hpp"

namespace nearshap::bindings {
namespace {

// Keeps alive the arrays that `Cells` views.
struct OwningCells {
  Array<double> values;
  std::optional<Array<double>> residuals;

  explicit OwningCells(const py::tuple& cells)
      : values(cells[0].cast<Array<double>>()),
        residuals(cells[1].cast<std::optional<Array<double>>>()) {}

  Cells view() const { return {matrix(values), residuals ? matrix(*residuals) : ConstMatrix{}}; }
};

struct OwningReferences {
  OwningCells cells;
  References references;

  OwningReferences(const py::tuple& given, const Array<std::uint32_t>& column_players,
                   const Array<std::uint8_t>& categorical)
      : cells(given), references(cells.view(), flat(column_players), flat(categorical)) {}

  std::optional<std::pair<double, std::size_t>> unmet(const py::tuple& given,
                                                      const Options& options, int threads) const {
    const OwningCells owner(given);
    const Cells rows = owner.view();
    const auto demand = released(threads, [&](const Execution& execution) {
      return unmet_demand(references, rows, options, execution);
    });
    return demand ? std::optional(std::pair(demand->rows, demand->players)) : std::nullopt;
  }
};

struct OwningJob {
  OwningCells rows;
  Array<double> reference_outputs, row_outputs;
  int threads;
  Job job;

  OwningJob(const OwningReferences& references, const Weighting& weighting,
            Array<double> of_references, const py::tuple& cells, Array<double> of_rows,
            const Options& options, int limit)
      : rows(cells),
        reference_outputs(std::move(of_references)),
        row_outputs(std::move(of_rows)),
        threads(limit),
        job(references.references, weighting, matrix(reference_outputs), rows.view(),
            matrix(row_outputs), options) {}

  std::optional<std::size_t> next() {
    const bool more =
        released(threads, [&](const Execution& execution) { return job.next(execution); });
    return more ? std::optional(job.plan().rows) : std::nullopt;
  }

  void absorb(const Array<double>& outputs) {
    const ConstMatrix view = matrix(outputs);
    released(threads, [&](const Execution& execution) { job.absorb(view, execution); });
  }

  py::dict results() {
    const Results& r = job.results();
    const auto copy = [](const auto& from, auto... shape) {
      auto array = empty<typename std::decay_t<decltype(from)>::value_type>(shape...);
      std::ranges::copy(from, array.mutable_data());
      return array;
    };
    const std::size_t n = r.rows, errors = 2 * r.variants - 1;
    py::dict out;
    out["values"] = copy(r.values, r.variants, n, r.players, r.outputs);
    out["sampling_error"] = copy(r.sampling_error, errors, n, r.players, r.outputs);
    out["background_error"] = copy(r.background_error, errors, n, r.players, r.outputs);
    out["base_values"] = copy(r.base_values, r.variants, n, r.outputs);
    out["predictions"] = copy(r.predictions, 1, n, r.outputs);
    out["bandwidth"] = copy(r.bandwidth, r.variants, n);
    out["effective_references"] = copy(r.effective_references, r.variants, n);
    out["converged"] = copy(r.converged, 1, n);
    out["clipped"] = copy(r.clipped, 1, n);
    return out;
  }
};

const Submodule submodule("engine", [](py::module_& m) {
  m.attr("MOST_PLAYERS") = kMostPlayers;
  m.attr("MOST_EXACT_PLAYERS") = kMostExactPlayers;
  m.attr("MOST_BUDGET") = kMostBudget;
  m.attr("LOGIT_CLIP") = kLogitClip;
  py::class_<Options>(m, "Options")
      .def(py::init([](const std::string& method, bool logit, bool dropped, std::uint64_t budget,
                       double tolerance, std::uint64_t seed, std::size_t select, double penalty) {
        return Options{method == "exact"    ? Method::exact
                       : method == "kernel" ? Method::kernel
                                            : Method::sampling,
                       logit ? Link::logit : Link::identity,
                       dropped ? Over::dropped : Over::all,
                       budget,
                       tolerance,
                       seed,
                       select,
                       penalty};
      }))
      .def_readonly("budget", &Options::budget);
  py::class_<OwningReferences>(m, "References")
      .def(py::init<const py::tuple&, const Array<std::uint32_t>&, const Array<std::uint8_t>&>())
      .def("unmet_demand", &OwningReferences::unmet);
  py::class_<OwningJob>(m, "Job")
      .def(py::init<const OwningReferences&, const Weighting&, Array<double>, const py::tuple&,
                    Array<double>, const Options&, int>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("next", &OwningJob::next)
      .def(
          "batch",
          [](const OwningJob& self, std::size_t begin, std::size_t end) {
            return Batch(self.job.plan(), begin, end);
          },
          py::keep_alive<0, 1>())
      .def("absorb", &OwningJob::absorb)
      .def("progress", [](const OwningJob& self) { return self.job.progress(); })
      .def("results", &OwningJob::results);
});

}  // namespace
}  // namespace nearshap::bindings
