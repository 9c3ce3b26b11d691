#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "check.hpp"
#include "nearshap/explain.hpp"
#include "reference.hpp"

namespace test_explain {

using namespace nearshap;
using namespace reference;

Setup raw_units(std::size_t columns) { return {.scale = std::vector<double>(columns, 1)}; }

std::span<const double> values_of(const Results& r, std::size_t row, std::size_t variant = 0) {
  return {&r.values[r.at(row, 0, 0, variant)], r.players * r.outputs};
}

TEST(every_variant_equals_brute_force) {
  const Table background(7, 6, 1), rows(2, 6, 2);
  const Explainer explainer(interacting, background, raw_units(6));
  for (const Method method : {Method::sampling, Method::exact, Method::kernel}) {
    for (const Link link : {Link::identity, Link::logit}) {
      for (const Over over : {Over::all, Over::dropped}) {
        const Options options{.method = method, .link = link, .over = over};
        const Results all = explainer.marginal(rows, options);
        const Results near = explainer.neighbourhood(rows, Bandwidth::fixed(3), options);
        const Results both = explainer.sweep(rows, {Bandwidth::fixed(3)}, options);
        const auto marginal = shapley(interacting, rows.row(1), background, kInfinity, options);
        const auto local = shapley(interacting, rows.row(1), background, 3, options);
        check::near(values_of(all, 1), marginal);
        check::near(values_of(near, 1), local);
        check::near(values_of(both, 1, 0), marginal);
        check::near(values_of(both, 1, 1), local);
        check::that(std::ranges::max(both.sampling_error) == 0);
      }
    }
  }
}

TEST(sampled_values_keep_to_the_budget_and_lie_within_their_errors) {
  const Table background(12, 10, 3), rows(1, 10, 4);
  const auto truth = shapley(interacting, rows.row(0), background);
  std::size_t spent = 0;
  const Explainer explainer(
      [&](ConstMatrix x, Matrix y) {
        spent += x.rows;
        interacting(x, y);
      },
      background);
  for (const Method method : {Method::sampling, Method::kernel}) {
    for (const std::uint64_t budget : {1500, 4000, 9000}) {
      spent = 0;
      const Results r = explainer.marginal(rows, {.method = method, .budget = budget});
      check::that(spent <= budget + 1);
      check::that(std::ranges::max(r.sampling_error) > 0);
      check::near(r.values, truth, 5 * std::ranges::max(r.sampling_error));
      check::near(std::accumulate(r.values.begin(), r.values.end(), r.base_values[0]),
                  r.predictions[0]);
    }
  }
}

TEST(outputs_groups_and_weights_are_obeyed) {
  const Model model = [](ConstMatrix x, Matrix y) {
    for (std::size_t i = 0; i < x.rows; ++i) {
      y(i, 0) = x(i, 0) + 10 * x(i, 1) + 100 * x(i, 2);
      y(i, 1) = x(i, 0) * x(i, 2);
    }
  };
  const double background[] = {0, 0, 0, 4, 4, 4}, row[] = {2, 2, 2};
  const Explainer explainer(model, {background, 2, 3},
                            {.outputs = 2, .weights = {3, 1}, .column_players = {0, 1, 0}});
  const Results r = explainer.marginal({row, 1, 3});
  check::near(r.values, std::vector<double>{101, 0, 10, 0});
  check::near(r.base_values, std::vector<double>{111, 4});
  check::near(r.values[r.at(0, 1, 0)], 10);
}

TEST(distances_are_in_standard_deviations_and_categories_are_equal_or_not) {
  const Model model = [](ConstMatrix x, Matrix y) {
    for (std::size_t i = 0; i < x.rows; ++i) y(i, 0) = x(i, 0);
  };
  const double background[] = {0, 7, 10, 1000}, row[] = {0, 7};
  const Explainer explainer(model, {background, 2, 2}, {.categorical = {0, 1}});
  const double far = std::exp(-(4 + 1) / 4.0);
  check::near(explainer.neighbourhood({row, 1, 2}, Bandwidth::fixed(2)).base_values[0],
              10 * far / (1 + far));
}

TEST(the_answer_depends_on_neither_batches_nor_threads) {
  const Table background(100, 8, 5), rows(12, 8, 6);
  std::size_t largest = 0;
  const Model watched = [&](ConstMatrix x, Matrix y) {
    largest = std::max(largest, x.rows);
    interacting(x, y);
  };
  const Options options{.method = Method::kernel, .budget = 4000, .seed = 9};
  check::that(thread_count({}) == 3);
  const Results threaded = Explainer(interacting, background).marginal(rows, options);
  const Results serial = Explainer(watched, background, {.batch_rows = 77})
                             .marginal({rows.row(10).data(), 2, 8}, options, {1, {}});
  check::near(values_of(threaded, 11), values_of(serial, 1), 0);
  check::that(largest == 77);
}

TEST(threads_share_an_explainer_that_outlives_its_background) {
  const Explainer explainer(interacting, Table(10, 9, 7));
  const Table rows(1, 9, 8);
  const auto explain = [&] {
    return explainer.neighbourhood(rows, Bandwidth::automatic(), {.budget = 800});
  };
  std::vector<Results> results(4);
  {
    std::vector<std::jthread> threads;
    for (Results& result : results) threads.emplace_back([&] { result = explain(); });
  }
  const Results alone = explain();
  for (const Results& result : results) check::near(result.values, alone.values, 0);
}

TEST(stopping_and_a_throwing_model_leave_the_explainer_usable) {
  const Table background(5, 5, 9), rows(1, 5, 10);
  int calls = 0, fatal_call = -1;
  const Explainer explainer(
      [&](ConstMatrix x, Matrix y) {
        if (++calls == fatal_call) throw std::logic_error("the model broke");
        interacting(x, y);
      },
      background, {.batch_rows = 10});
  const Execution impatient{.stop = [&] { return calls >= 4; }};
  check::throws<Stopped>("stopped", [&] { explainer.marginal(rows, {}, impatient); });
  check::that(calls == 4);
  fatal_call = 7;
  check::throws<std::logic_error>("the model broke", [&] { explainer.marginal(rows); });
  check::near(explainer.marginal(rows).values, shapley(interacting, rows.row(0), background));
}

TEST(no_rows_give_an_empty_result) {
  const Results r = Explainer(interacting, Table(3, 4, 11)).neighbourhood({nullptr, 0, 4});
  check::that(r.rows == 0 && r.players == 4 && r.values.empty());
}

TEST(bad_input_names_its_cause) {
  const Table background(4, 5, 12), rows(2, 5, 13);
  const auto refused = [&](const char* words, Setup setup) {
    check::throws<std::invalid_argument>(words, [&] { Explainer(interacting, background, setup); });
  };
  refused("outputs", {.outputs = 0});
  refused("one weight for each", {.weights = {1}});
  refused("not negative", {.weights = {1, 1, -1, 1}});
  refused("every player needs a column", {.column_players = {0, 0, 2, 2, 2}});
  refused("categorical", {.categorical = {1}});
  refused("one scale for each", {.scale = {1}});
  refused("batch_rows", {.batch_rows = 0});
  using Invalid = std::invalid_argument;
  check::throws<Invalid>("at least one row", [&] { Explainer(interacting, Table(0, 5)); });
  check::throws<Invalid>("model is empty", [&] { Explainer(nullptr, background); });
  const Explainer explainer(interacting, background);
  check::throws<Invalid>("same columns", [&] { explainer.marginal(Table(1, 2)); });
  check::throws<Invalid>("smallest budget", [&] { explainer.marginal(rows, {.budget = 1}); });
  check::throws<Invalid>("positive", [&] { explainer.neighbourhood(rows, Bandwidth::fixed(0)); });
}

TEST(bad_outputs_name_their_row) {
  const double background[] = {0, 0}, rows[] = {0, 0, 1, 1};
  const Model pole = [](ConstMatrix x, Matrix y) {
    for (std::size_t i = 0; i < x.rows; ++i) y(i, 0) = x(i, 0) > x(i, 1) ? kInfinity : 2;
  };
  const Explainer explainer(pole, {background, 1, 2});
  using Bad = std::domain_error;
  check::throws<Bad>("mix of explained row 1", [&] { explainer.marginal({rows, 2, 2}); });
  check::throws<Bad>("probabilities",
                     [&] { explainer.marginal({rows, 1, 2}, {.link = Link::logit}); });
  check::throws<Bad>("background row 0", [&] { Explainer(pole, {rows, 1, 2}, {.outputs = 2}); });
}

// Sizes on both sides of the 64 rows of a strip and the 64 players of a word, for the sanitizers.
TEST(additive_models_are_exact_for_any_shape_and_cells) {
  const Model sum = [](ConstMatrix x, Matrix y) {
    for (std::size_t i = 0; i < x.rows; ++i) {
      y(i, 0) = 0;
      for (const double cell : x.row(i)) y(i, 0) += std::isfinite(cell) ? cell : 5;
    }
  };
  const double odd[] = {0, 1, std::nan(""), kInfinity, -kInfinity};
  const std::pair<std::size_t, std::size_t> shapes[] = {{1, 1},  {1, 9},  {2, 65}, {3, 1},
                                                        {7, 17}, {17, 3}, {65, 2}};
  std::mt19937 random(14);
  for (unsigned trial = 0; trial < 14; ++trial) {
    const auto [m, references] = shapes[trial / 2];
    Table background(references, m, trial), rows(2, m, 100 + trial);
    for (Table* table : {&background, &rows}) {
      for (double& cell : table->cells) cell = random() % 3 ? cell : odd[random() % 5];
    }
    const Options options{.method = trial % 2 ? Method::sampling : Method::kernel,
                          .budget = 5 * m * references,
                          .tolerance = trial % 3 ? 0 : 0.05,
                          .seed = trial};
    const Explainer explainer(sum, background);
    const Results r = explainer.sweep(rows, {Bandwidth::automatic()}, options);
    const auto finite = [](double cell) { return std::isfinite(cell) ? cell : 5; };
    for (std::size_t j = 0; j < m; ++j) {
      double mean = 0;
      for (std::size_t l = 0; l < references; ++l) mean += finite(background.row(l)[j]);
      check::near(r.values[r.at(1, j)],
                  finite(rows.row(1)[j]) - mean / static_cast<double>(references), 1e-5);
    }
  }
}

}  // namespace test_explain
