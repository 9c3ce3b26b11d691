#include "tree_file/stages.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "nearshap/keyed_columns.hpp"
#include "nearshap/tree_file.hpp"

namespace nearshap::tree_file {
namespace {

// These keep a small file from asking for much memory, time or stack. Chosen: well above any model
// that Python reads.
constexpr std::size_t kMostWidth = std::size_t{1} << 20, kMostDepth = 64, kMostOutputs = 4096;

// Hands out the arguments of one stage after another. Each is a table from the section of its type.
class Arguments {
 public:
  explicit Arguments(const Sections& s)
      : words_(s.texts("stage_words")),
        shapes_(s.get<std::uint32_t>("stage_shapes")),
        pools_{s.get<std::uint8_t>("stage_uint8"), s.get<std::int32_t>("stage_int32"),
               s.get<std::uint32_t>("stage_uint32"), s.get<std::int64_t>("stage_int64"),
               s.get<double>("stage_float64")} {}

  bool done() const { return word_ == words_.size(); }

  const std::string& word() {
    expect(!done(), "a stage lacks a name");
    return words_[word_++];
  }

  template <class Kind>
  Kind named(std::span<const std::string_view> names) {
    const std::string& name = word();
    if (const auto found = std::ranges::find(names, name); found != names.end())
      return static_cast<Kind>(found - names.begin());
    throw BadFile("the file has a '" + name + "', which this nearshap lacks: upgrade it");
  }

  template <class T = double>
  MatrixView<const T> table() {
    auto& pool = std::get<std::span<const T>>(pools_);
    expect(shapes_.size() >= 2 && std::uint64_t{shapes_[0]} * shapes_[1] <= pool.size() &&
               shapes_[0] > 0 && (shapes_[0] == 1 || shapes_[1] > 0),
           "a stage lacks some of its numbers");
    const MatrixView<const T> found{pool.data(), shapes_[0], shapes_[1]};
    shapes_ = shapes_.subspan(2);
    pool = pool.subspan(found.size());
    return found;
  }

  template <class T = double>
  std::span<const T> list() {
    const auto found = table<T>();
    return {found.data, found.size()};
  }

  template <class T = double>
  T one() {
    const auto found = list<T>();
    expect(found.size() == 1, "a stage has a list in place of a number");
    return found[0];
  }

  std::size_t count(std::size_t most = kMostWidth) {
    const std::size_t found = one<std::uint32_t>();
    expect(found <= most, "a stage is too wide");
    return found;
  }

 private:
  std::vector<std::string> words_;
  std::size_t word_ = 0;
  std::span<const std::uint32_t> shapes_;
  std::tuple<std::span<const std::uint8_t>, std::span<const std::int32_t>,
             std::span<const std::uint32_t>, std::span<const std::int64_t>, std::span<const double>>
      pools_;
};

// `get(name, type)` gives each of the arrays in turn.
template <class Get>
Ensemble ensemble_of(Get get, std::size_t features) {
  TreeArrays t;
  t.sizes = get("sizes", std::int64_t{});
  t.left = get("left", std::int32_t{});
  t.right = get("right", std::int32_t{});
  t.column = get("column", std::int32_t{});
  t.threshold = get("threshold", double{});
  std::vector<Split> splits;
  for (const std::uint8_t kind : get("split", std::uint8_t{})) splits.push_back(Split{kind});
  t.split = splits;
  t.missing_left = get("missing_left", std::uint8_t{});
  const auto values = get("values", double{});
  expect(!t.left.empty() && values.size() % t.left.size() == 0,
         "its nodes and values do not match");
  t.values = {values.data(), t.left.size(), values.size() / t.left.size()};
  t.first_output = get("first_output", std::int32_t{});
  t.intercept = get("intercept", double{});
  expect(t.intercept.size() <= kMostOutputs, "it has too many outputs");
  t.set_sizes = get("set_sizes", std::int64_t{});
  t.set_words = get("set_words", std::uint32_t{});
  t.cover = get("cover", double{});
  return {t, features};
}

Stage read_elementwise(Arguments& in) {
  const auto function = in.named<stages::Function>(stages::kFunctionNames);
  const std::size_t width = in.count();
  const double a = in.one();
  return stages::elementwise(function, width, a, in.one());
}

Stage read_network(Arguments& in) {
  const auto activations = stages::activations(in.word());
  std::vector<stages::DenseLayer> layers(in.count());
  for (auto& layer : layers) layer = {in.table(), in.list()};
  return stages::network(layers, activations);
}

Stage read_kernel_sum(Arguments& in) {
  const stages::Kernel kernel{in.named<stages::Kernel::Kind>(stages::kKernelNames), in.one(),
                              in.one(), in.one()};
  const ConstMatrix vectors = in.table();
  return stages::kernel_sum(kernel, vectors, in.table());
}

Ensemble read_ensemble(Arguments& in, std::size_t columns) {
  return ensemble_of([&]<class T>(const char*, T) { return in.list<T>(); }, columns);
}

// Its multipliers and keys are 64 bits each, held as signed numbers.
KeyedTable read_keyed_table(Arguments& in) {
  const auto columns = in.list<std::uint32_t>();
  const auto multipliers = in.list<std::int64_t>();
  const auto borders = in.list();
  expect(multipliers.size() == columns.size() && borders.size() == columns.size(),
         "a key's terms do not match");
  std::vector<KeyedTable::Term> terms;
  for (std::size_t i = 0; i < columns.size(); ++i)
    terms.push_back({columns[i], static_cast<std::uint64_t>(multipliers[i]), borders[i]});
  const auto keys = in.list<std::int64_t>();
  return {std::move(terms), std::vector<std::uint64_t>(keys.begin(), keys.end()), in.table()};
}

Stage read_keyed_trees(Arguments& in) {
  const std::size_t inputs = in.count();
  std::vector<KeyedTable> tables;
  for (std::size_t left = in.count(); left > 0; --left) tables.push_back(read_keyed_table(in));
  const std::size_t columns = stages::keyed_columns(tables, inputs).outputs();
  expect(columns <= kMostWidth, "a stage is too wide");
  return stages::keyed_trees(std::move(tables), inputs, read_ensemble(in, columns));
}

// A stage that holds no others. Its arguments are read one statement at a time, to fix their order.
Stage read_leaf(const std::string& name, Arguments& in) {
  if (name == "affine") {
    const ConstMatrix matrix = in.table();
    return stages::affine(matrix, in.list());
  }
  if (name == "select") {
    const auto columns = in.list<std::uint32_t>();
    return stages::select(columns, in.count());
  }
  if (name == "trees") return stages::trees(read_ensemble(in, in.count()));
  if (name == "keyed_trees") return read_keyed_trees(in);
  if (name == "interpolate") {
    const auto knots = in.list();
    return stages::interpolate(knots, in.list());
  }
  if (name == "monomials") return stages::monomials(in.table<std::uint32_t>());
  if (name == "lookup") {
    const auto bins = in.list<std::uint32_t>();
    return stages::lookup(std::vector<std::size_t>(bins.begin(), bins.end()), in.list());
  }
  if (name == "elementwise") return read_elementwise(in);
  if (name == "softmax") return stages::softmax(in.count());
  if (name == "normalise") return stages::normalise(in.count());
  if (name == "couple") return stages::couple(in.count(kMostOutputs));
  if (name == "network") return read_network(in);
  if (name == "kernel_sum") return read_kernel_sum(in);
  throw BadFile("the file has a stage '" + name + "', which this nearshap lacks: upgrade it");
}

Stage read_stage(Arguments& in, std::size_t depth) {
  expect(depth < kMostDepth, "its stages are nested too deeply");
  const std::string& name = in.word();
  if (name == "chain") {
    std::vector<Stage> each;
    for (std::size_t left = in.count(); left > 0; --left) each.push_back(read_stage(in, depth + 1));
    return stages::chain(each);
  }
  if (name != "side_by_side") return read_leaf(name, in);
  const std::size_t inputs = in.count();
  std::vector<stages::Part> parts;
  std::size_t outputs = 0;
  for (std::size_t left = in.count(); left > 0; --left) {
    const auto columns = in.list<std::uint32_t>();
    parts.push_back({{columns.begin(), columns.end()}, read_stage(in, depth + 1)});
    expect((outputs += parts.back().stage.outputs()) <= kMostWidth, "a stage is too wide");
  }
  return stages::side_by_side(std::move(parts), inputs);
}

Stage link_step(std::uint8_t kind, std::size_t inputs, std::span<const double> numbers) {
  using enum stages::Function;
  switch (kind) {
    case 0: {  // a row for each result: a factor for each input, and then an offset
      expect(numbers.size() % (inputs + 1) == 0, "its link has a step that is not whole");
      std::vector<double> factors, offsets;
      for (std::size_t at = 0; at < numbers.size(); ++at)
        (at % (inputs + 1) == inputs ? offsets : factors).push_back(numbers[at]);
      return stages::affine({factors.data(), offsets.size(), inputs}, offsets);
    }
    case 1:
      return stages::elementwise(logistic, inputs);
    case 2:
      return stages::elementwise(exp, inputs);
    case 3:
      expect(numbers.size() == 1, "its link has a step that is not whole");
      return stages::elementwise(logit, inputs, numbers[0]);
    case 4:
      return stages::softmax(inputs);
    case 5:
      return stages::normalise(inputs);
  }
  expect(kind == 6, "its link has an unknown step");
  return stages::interpolate(numbers.first(numbers.size() / 2), numbers.last(numbers.size() / 2));
}

std::vector<std::uint32_t> run_of(std::size_t first, std::size_t end) {
  std::vector<std::uint32_t> columns(end - first);
  std::iota(columns.begin(), columns.end(), static_cast<std::uint32_t>(first));
  return columns;
}

}  // namespace

std::vector<Stage> read_stages(const Sections& sections) {
  std::vector<Stage> found;
  for (Arguments in(sections); !in.done();) found.push_back(read_stage(in, 0));
  return found;
}

Ensemble read_trees(const Sections& sections, std::size_t features) {
  return ensemble_of([&]<class T>(const char* name, T) { return sections.get<T>(name); }, features);
}

Stage read_link(const Sections& s, std::size_t scores) {
  const auto kinds = s.get<std::uint8_t>("link_kinds");
  const auto firsts = s.get<std::uint32_t>("link_firsts", kinds.size());
  const auto counts = s.get<std::uint32_t>("link_inputs", kinds.size());
  const auto starts = s.starts("link_counts", kinds.size());
  const auto numbers = s.get<double>("link_numbers", starts.back());
  std::vector<Stage> steps{stages::select(run_of(0, scores), scores)};
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    // A step replaces some of the columns by its results, and leaves the others as they are.
    const std::size_t width = steps.back().outputs(), first = firsts[i], end = first + counts[i];
    expect(first < end && end <= width && width <= kMostOutputs, "its link's steps do not fit");
    std::vector<stages::Part> parts;
    const auto keep = [&](std::size_t from, std::size_t to) {
      if (from < to)
        parts.push_back({run_of(from, to), stages::select(run_of(0, to - from), to - from)});
    };
    keep(0, first);
    parts.push_back(
        {run_of(first, end),
         link_step(kinds[i], counts[i], numbers.subspan(starts[i], starts[i + 1] - starts[i]))});
    keep(end, width);
    steps.push_back(stages::side_by_side(std::move(parts), width));
  }
  return stages::chain(steps);
}

}  // namespace nearshap::tree_file
