#include "nearshap/model_rules.hpp"

#include "common.hpp"
#include "results.hpp"

namespace nearshap::bindings {
namespace {

Link link_of(bool logit) { return logit ? Link::logit : Link::identity; }

// Applies `add_noise` to arrays laid out as `as_arrays` gives them, and returns those that change.
py::dict with_noise(const ModelNoise& noise, const py::dict& arrays, double tolerance) {
  const auto values = arrays["values"].cast<Array<double>>();
  const auto size = [&](int axis) { return static_cast<std::size_t>(values.shape(axis)); };
  Results results = Results::zeros(size(1), size(0), size(2), size(3));
  const auto read = [&]<class T>(const char* name, std::vector<T>& out) {
    const auto array = arrays[name].cast<Array<T>>();
    if (flat(array).size() != out.size()) throw py::value_error("the results do not fit together");
    std::ranges::copy(flat(array), out.begin());
  };
  read("values", results.values);
  read("sampling_error", results.sampling_error);
  read("effective_references", results.effective_references);
  read("converged", results.converged);
  add_noise(noise, tolerance, results);
  const py::dict all = as_arrays(results);
  return py::dict(py::arg("sampling_error") = all["sampling_error"],
                  py::arg("converged") = all["converged"]);
}

const Submodule submodule("model_rules", [](py::module_& m) {
  m.attr("BATCH_ROWS") = kBatchRows;
  m.attr("MOST_OUTPUTS") = kMostOutputs;
  m.def("batch_size", &batch_size);
  m.def("first_bad_output", [](const Array<double>& outputs, bool logit) {
    return first_bad_output({outputs.data(), static_cast<std::size_t>(outputs.size()), 1},
                            link_of(logit));
  });
  m.def("repeated_references", [](std::size_t count) { return repeated_references(count); });
  m.def("repeated_references",
        [](const Array<double>& cells) { return repeated_references(matrix(cells)); });
  m.def("rows_with_missing_cells",
        [](const Array<double>& cells) { return rows_with_missing_cells(matrix(cells)); });
  m.def("watched_references",
        [](const Array<double>& outputs) { return watched_references(matrix(outputs)); });
  py::class_<ModelNoise>(m, "ModelNoise")
      .def(py::init([](const Array<double>& of_references, const Array<double>& amid_others,
                       const Array<double>& first, const Array<double>& second, bool logit,
                       bool across_rows) {
        return measure_noise(matrix(of_references),
                             {matrix(amid_others), matrix(first), matrix(second)}, link_of(logit),
                             across_rows);
      }))
      .def_property_readonly(
          "by_chance", [](const ModelNoise& n) { return n.cause == ModelNoise::Cause::chance; })
      .def_readonly("deviation", &ModelNoise::deviation)
      .def("added_to", &with_noise)
      .def(py::pickle(
          [](const ModelNoise& n) {
            return py::make_tuple(static_cast<int>(n.cause), n.deviation);
          },
          [](const py::tuple& state) {
            return ModelNoise{static_cast<ModelNoise::Cause>(state[0].cast<int>()),
                              state[1].cast<std::vector<double>>()};
          }));
});

}  // namespace
}  // namespace nearshap::bindings
