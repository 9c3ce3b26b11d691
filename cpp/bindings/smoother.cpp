#include "nearshap/smoother.hpp"

#include "common.hpp"

namespace nearshap::bindings {
namespace {

struct SizedSmoother {
  Smoother smoother;
  Smoother::Tables<std::size_t> columns;
};

SizedSmoother make(const Weighting& weighting, const Array<double>& values,
                   const Array<double>& errors, const Array<double>& variances) {
  const Smoother::Tables<ConstMatrix> t{matrix(values), matrix(errors), matrix(variances)};
  return {released(1, [&](const Execution&) { return Smoother(weighting, t); }),
          {t.values.columns, t.errors.columns, t.variances.columns}};
}

py::tuple smooth(const SizedSmoother& self, const Array<double>& rows, int threads) {
  const ConstMatrix x = matrix(rows);
  auto values = empty(x.rows, self.columns.values), errors = empty(x.rows, self.columns.errors);
  auto variances = empty(x.rows, self.columns.variances);
  auto sigma = empty(x.rows), effective = empty(x.rows);
  std::vector<Support> support(x.rows);
  const Smoother::Tables<Matrix> out{{values.mutable_data(), x.rows, self.columns.values},
                                     {errors.mutable_data(), x.rows, self.columns.errors},
                                     {variances.mutable_data(), x.rows, self.columns.variances}};
  released(threads,
           [&](const Execution& execution) { self.smoother.smooth(x, out, support, execution); });
  for (std::size_t i = 0; i < x.rows; ++i) {
    sigma.mutable_data()[i] = support[i].bandwidth;
    effective.mutable_data()[i] = support[i].effective_references;
  }
  return py::make_tuple(values, errors, variances, sigma, effective);
}

Array<double> squared_errors(const SizedSmoother& self, const Array<double>& rows,
                             const Array<double>& targets, std::optional<std::size_t> left_out,
                             int threads) {
  const ConstMatrix x = matrix(rows), y = matrix(targets);
  const std::size_t variants = self.smoother.weighting().variants();
  auto errors = empty(x.rows, variants);
  const Matrix out{errors.mutable_data(), x.rows, variants};
  released(threads, [&](const Execution& execution) {
    self.smoother.squared_errors(x, y, left_out, out, execution);
  });
  return errors;
}

const Submodule submodule("smoother", [](py::module_& m) {
  py::class_<SizedSmoother>(m, "Smoother")
      .def(py::init(&make))
      .def("smooth", &smooth)
      .def("squared_errors", &squared_errors);
});

}  // namespace
}  // namespace nearshap::bindings
