#include <memory>
#include <optional>

#include "common.hpp"
#include "nearshap/job.hpp"
#include "references.hpp"
#include "results.hpp"

namespace nearshap::bindings {
namespace {

struct OwningJob {
  OwningCells rows;
  std::shared_ptr<const OwningPopulation> population;
  Array<double> row_outputs;
  int threads;
  Job job;

  OwningJob(std::shared_ptr<OwningPopulation> kept, const Weighting& weighting,
            const py::tuple& cells, Array<double> of_rows, const Options& options, int limit)
      : rows(cells),
        population(std::move(kept)),
        row_outputs(std::move(of_rows)),
        threads(limit),
        job(population->population, weighting, rows.view(), matrix(row_outputs), options) {}

  std::optional<std::size_t> next() {
    const bool more =
        released(threads, [&](const Execution& execution) { return job.next(execution); });
    return more ? std::optional(job.plan().rows) : std::nullopt;
  }

  void absorb(const Array<double>& outputs) {
    const ConstMatrix view = matrix(outputs);
    released(threads, [&](const Execution& execution) { job.absorb(view, execution); });
  }
};

const Submodule submodule("engine", [](py::module_& m) {
  m.attr("MOST_PLAYERS") = kMostPlayers;
  m.attr("MOST_EXACT_PLAYERS") = kMostExactPlayers;
  m.attr("MOST_INTERACTING_PLAYERS") = kMostInteractingPlayers;
  m.attr("MOST_BUDGET") = kMostBudget;
  m.attr("LOGIT_CLIP") = kLogitClip;
  py::class_<Options>(m, "Options")
      .def(py::init([](const std::string& method, bool logit, bool dropped, std::uint64_t budget,
                       double tolerance, std::uint64_t seed, std::size_t select, double penalty) {
        return Options{method == "exact"    ? Method::exact
                       : method == "kernel" ? Method::kernel
                       : method == "auto"   ? Method::automatic
                                            : Method::sampling,
                       logit ? Link::logit : Link::identity,
                       dropped ? Over::dropped : Over::all,
                       budget,
                       tolerance,
                       seed,
                       select,
                       penalty};
      }))
      .def("copy", [](const Options& self) { return self; })
      .def_readwrite("budget", &Options::budget)
      .def_readwrite("tolerance", &Options::tolerance)
      .def_readwrite("tolerance_floor", &Options::tolerance_floor)
      .def_readwrite("few_matter", &Options::few_matter)
      .def_readwrite("seed", &Options::seed)
      .def_readwrite("select", &Options::select)
      .def_readwrite("interactions", &Options::interactions)
      .def_readwrite("penalty", &Options::penalty)
      .def_readwrite("controlled", &Options::controlled)
      .def_readwrite("steering_outputs", &Options::steering_outputs);
  m.def("default_budget", &default_budget);
  m.def("typical_budget", &typical_budget);
  py::class_<OwningReferences>(m, "References")
      .def(py::init<const py::tuple&, const Array<std::uint32_t>&, const Array<std::uint8_t>&>())
      .def("unmet_demand", &OwningReferences::unmet)
      .def("choose_estimator", [](const OwningReferences& self, const Options& options) {
        return static_cast<int>(choose_estimator(self.references, options));
      });
  py::class_<OwningPopulation, std::shared_ptr<OwningPopulation>>(m, "Population")
      .def(py::init([](const OwningReferences& references, const Weighting& weighting,
                       const Array<double>& outputs, std::size_t steering_outputs) {
             return OwningPopulation{
                 outputs,
                 {references.references, weighting.prior(), matrix(outputs), steering_outputs}};
           }),
           py::keep_alive<1, 2>());
  py::class_<OwningJob>(m, "Job")
      .def(py::init<std::shared_ptr<OwningPopulation>, const Weighting&, const py::tuple&,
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
      .def("finished", [](const OwningJob& self) { return self.job.finished(); })
      .def("results", [](OwningJob& self) { return as_arrays(self.job.results()); });
});

}  // namespace
}  // namespace nearshap::bindings
