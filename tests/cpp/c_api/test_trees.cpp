// The saved files in tests/files, from C. Beside each lie the values that Python gave before
// saving: marginal ones, and then those at a bandwidth of 2.

#include <fstream>
#include <iterator>

#include "c_api/calls.hpp"

namespace {

using calls::field, calls::ok, calls::refused;
using Trees = calls::Owned<nearshap_trees, nearshap_trees_free>;

constexpr std::size_t kHome = 2;

std::string path_of(const std::string& name) { return NEARSHAP_TEST_FILES "/version-" + name; }

void check_against_python(const std::string& name, bool has_background) {
  Trees trees;
  ok(nearshap_trees_load(path_of(name + ".trees").c_str(), trees.out()));
  double row[] = {1.5, 3, 5, 0.4};
  if (has_background) ok(nearshap_trees_code(trees, kHome, "rents", &row[kHome]));
  nearshap_options options = NEARSHAP_OPTIONS_INIT;
  calls::Results results;
  ok(nearshap_trees_explain(trees, {row, 1, 4}, &options, results.out()));
  std::vector<double> found = field(results);

  const double bandwidth = 2;
  options.neighbourhood = NEARSHAP_BANDWIDTH;
  options.bandwidth = &bandwidth;
  options.bandwidth_count = 1;
  const nearshap_status status =
      nearshap_trees_explain(trees, {row, 1, 4}, &options, results.out());
  if (has_background) {
    ok(status);
    for (const double value : field(results)) found.push_back(value);
  } else {
    refused(status, "needs a background");
  }
  std::ifstream file(path_of(name + ".txt"));
  check::near(found, std::vector<double>(std::istream_iterator<double>(file), {}), 1e-12);
}

TEST(c_trees_give_pythons_values_for_a_pipelines_raw_score) { check_against_python("1-raw", true); }
TEST(c_trees_give_pythons_values_for_a_probability) { check_against_python("1-probability", true); }
TEST(c_trees_give_pythons_values_with_no_background) { check_against_python("1-paths", false); }
TEST(c_trees_give_pythons_values_for_float32_steps) { check_against_python("2-float32", true); }
TEST(c_gives_pythons_values_for_a_vote_of_three_families) { check_against_python("2-vote", true); }
TEST(c_gives_pythons_values_for_catboosts_categories) { check_against_python("2-catboost", true); }

TEST(c_trees_describe_themselves_and_refuse_bad_input) {
  Trees trees;
  refused(nearshap_trees_load(nullptr, trees.out()), "path is a null pointer");
  refused(nearshap_trees_load(path_of("absent").c_str(), trees.out()), "cannot be opened",
          NEARSHAP_BAD_FILE);
  refused(nearshap_trees_load(NEARSHAP_TEST_FILES, trees.out()), "", NEARSHAP_BAD_FILE);
  std::ifstream file(path_of("1-raw.trees"), std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  refused(nearshap_trees_from_bytes(nullptr, 9, trees.out()), "null pointer");
  for (const std::size_t count : {std::size_t{0}, std::size_t{10}, bytes.size() - 1})
    refused(nearshap_trees_from_bytes(bytes.data(), count, trees.out()), "", NEARSHAP_BAD_FILE);
  ok(nearshap_trees_from_bytes(bytes.data(), bytes.size(), trees.out()));
  bytes.assign(bytes.size(), '?');  // it has kept what it needs

  std::size_t columns = 0, players = 0, outputs = 0;
  ok(nearshap_trees_shape(trees, &columns, &players, &outputs));
  check::that(columns == 4 && players == 4 && outputs == 1);
  const char* name = nullptr;
  ok(nearshap_trees_name(trees, NEARSHAP_COLUMN, kHome, &name));
  check::that(std::string(name) == "home");
  refused(nearshap_trees_name(trees, NEARSHAP_PLAYER, 4, &name), "no name at position 4");
  refused(nearshap_trees_name(trees, 3, 0, &name), "a name is of");
  double row[] = {std::nan(""), 1, 0, 0};
  ok(nearshap_trees_code(trees, kHome, "boat", &row[kHome]));
  check::near(row[kHome], -1);
  refused(nearshap_trees_code(trees, 0, "boat", row), "holds numbers");
  refused(nearshap_trees_code(trees, 4, "boat", row), "no such column");
  refused(nearshap_trees_code(trees, kHome, nullptr, row), "null pointer");

  calls::Results results;
  refused(nearshap_trees_explain(nullptr, {row, 1, 4}, nullptr, results.out()), "null pointer");
  refused(nearshap_trees_explain(trees, {row, 1, 3}, nullptr, results.out()), "columns");
  ok(nearshap_trees_explain(trees, {row, 1, 4}, nullptr, results.out()));
  check::near(field(results, NEARSHAP_SAMPLING_ERROR), std::vector<double>(4), 0);
  refused(nearshap_results_get(results, NEARSHAP_BACKGROUND_ERROR, row, 4), "ask for it");
}

}  // namespace
