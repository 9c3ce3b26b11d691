#include "nearshap/local_fit.hpp"

#include "common.hpp"

namespace nearshap::bindings {
namespace {

py::tuple draw(const std::vector<Array<double>>& tables, std::size_t count, std::uint64_t seed,
               int threads) {
  std::vector<std::vector<Bin>> columns;
  for (const Array<double>& table : tables) {
    const ConstMatrix t = matrix(table);
    if (t.columns != 5) throw py::value_error("a bin is five numbers");
    auto& bins = columns.emplace_back();
    for (std::size_t b = 0; b < t.rows; ++b)
      bins.push_back({t(b, 0), t(b, 1), t(b, 2), t(b, 3), t(b, 4)});
  }
  auto bins = empty(count, columns.size()), cells = empty(count, columns.size());
  const Matrix first{bins.mutable_data(), count, columns.size()};
  const Matrix second{cells.mutable_data(), count, columns.size()};
  released(threads, [&](const Execution& execution) {
    draw_samples(columns, seed, first, second, execution);
  });
  return py::make_tuple(bins, cells);
}

struct OwningFits {
  OwningFits(std::size_t n, const Regression& r)
      : coefficients(empty(n, r.points.columns, r.outputs.columns)),
        predictions(empty(n, r.outputs.columns)),
        scores(empty(n, r.outputs.columns)),
        view{{coefficients.mutable_data(), n, r.points.columns * r.outputs.columns},
             {predictions.mutable_data(), n, r.outputs.columns},
             {scores.mutable_data(), n, r.outputs.columns}} {}

  Array<double> coefficients, predictions, scores;
  Fits view;
};

py::tuple lime(const Array<double>& bins, const Array<double>& outputs, const Array<double>& rows,
               const Array<double>& row_outputs, double width, double ridge,
               std::size_t max_features, int threads) {
  const ConstMatrix x = matrix(rows), y = matrix(row_outputs);
  const std::vector<std::uint8_t> indicator(x.columns, 1);
  const Regression regression{matrix(bins), matrix(outputs), indicator, ridge, max_features};
  const OwningFits fits(x.rows, regression);
  released(threads, [&](const Execution& execution) {
    fit_lime(regression, width, x, y, fits.view, execution);
  });
  return py::make_tuple(fits.coefficients, fits.predictions, fits.scores);
}

py::tuple neighbourhood(const Array<double>& points, const Array<double>& outputs,
                        const Array<std::uint8_t>& indicator, double ridge,
                        const Weighting& weighting, const Array<double>& cells,
                        const Array<double>& rows, int threads) {
  const ConstMatrix x = matrix(rows), places = matrix(cells);
  const Regression regression{matrix(points), matrix(outputs), flat(indicator), ridge};
  const OwningFits fits(x.rows, regression);
  std::vector<Support> support(x.rows);
  released(threads, [&](const Execution& execution) {
    fit_neighbourhood(regression, weighting, places, x, fits.view, support, execution);
  });
  auto sigma = empty(x.rows), effective = empty(x.rows);
  for (std::size_t i = 0; i < x.rows; ++i) {
    sigma.mutable_data()[i] = support[i].bandwidth;
    effective.mutable_data()[i] = support[i].effective_references;
  }
  return py::make_tuple(fits.coefficients, fits.predictions, fits.scores, sigma, effective);
}

const Submodule submodule("local_fit", [](py::module_& m) {
  m.def("draw_samples", &draw);
  m.def("fit_lime", &lime);
  m.def("fit_neighbourhood", &neighbourhood);
});

}  // namespace
}  // namespace nearshap::bindings
