// Dense layers, on blocks or straight from a plan's masks.

#include <algorithm>

#include "model/stages/affine.hpp"
#include "model/stages/compose.hpp"
#include "model/stages/layers.hpp"
#include "support/require.hpp"
#include "support/slice.hpp"

namespace nearshap {
namespace model {
namespace {

using stages::Activation;

Layer padded(const stages::DenseLayer& layer) {
  const std::size_t units = layer.weights.columns, width = (units + kUnits - 1) / kUnits;
  Layer out{layer.weights.rows, width, std::vector<Units>(layer.weights.rows * width),
            std::vector<Units>(width)};
  for (std::size_t u = 0; u < units; ++u) {
    out.bias[u / kUnits].at[u % kUnits] = static_cast<float>(layer.bias[u]);
    for (std::size_t i = 0; i < out.inputs; ++i) {
      out.weights[i * width + u / kUnits].at[u % kUnits] = static_cast<float>(layer.weights(i, u));
    }
  }
  return out;
}

Stage as_affine(const stages::DenseLayer& layer) {
  std::vector<Affine::Row> rows(layer.bias.size());
  for (std::size_t u = 0; u < rows.size(); ++u) {
    rows[u].offset = layer.bias[u];
    for (std::uint32_t i = 0; i < layer.weights.rows; ++i) {
      rows[u].entries.push_back({i, layer.weights(i, u)});
    }
  }
  return make_stage<Affine>(std::move(rows), layer.weights.rows);
}

// It has at least one hidden layer.
class Network final : public Node {
 public:
  Network(std::span<const stages::DenseLayer> given, std::vector<Activation> kinds)
      : Node(given.front().weights.rows, given.back().bias.size()), activations(std::move(kinds)) {
    for (const auto& layer : given) layers.push_back(padded(layer));
    // A sum across a vector's lanes costs about as much as eight products.
    const std::size_t width = layers[layers.size() - 2].width;
    if (outputs() * (width + 8) >= layers.back().weights.size()) return;
    last_by_output.resize(outputs() * width);
    for (std::size_t k = 0; k < outputs(); ++k) {
      for (std::size_t i = 0; i < layers.back().inputs; ++i) {
        last_by_output[k * width + i / kUnits].at[i % kUnits] =
            static_cast<float>(given.back().weights(i, k));
      }
    }
  }

  double epsilon() const override { return std::numeric_limits<float>::epsilon(); }
  double row_nanos() const override { return nanos_from(0); }
  void apply(const Column* in, std::size_t count, Column* out, Column* spare) const override;
  std::unique_ptr<MaskEvaluator> bind(const Background& background, IndexSpan columns,
                                      const Execution& execution) const override;

  // About four Units are multiplied in a nanosecond.
  double nanos_from(std::size_t first) const {
    std::size_t products = 0;
    for (const Layer& layer : std::span(layers).subspan(first)) products += layer.weights.size();
    return 10 + static_cast<double>(products) / 4;
  }

  std::vector<Layer> layers;
  std::vector<Activation> activations;
  std::vector<Units> last_by_output;  // the last weights, if few outputs make that order quicker
};

// Takes a strip from its first layer to its outputs. Use one of these on each thread.
class Forward {
 public:
  explicit Forward(const Network& network) : network_(network) {
    for (const Layer& layer : network.layers) buffers_.emplace_back(kStripRows * layer.width);
  }

  Units* first_layer() { return buffers_.front().data(); }

  // `activated` says whether the first layer has been through the activation already.
  void finish(bool activated, Matrix out) {
    const std::span<const Layer> layers = network_.layers;
    for (std::size_t l = 1; l < layers.size(); ++l) {
      const std::size_t width = layers[l - 1].width;
      const auto units = std::span(buffers_[l - 1]).first(out.rows * width);
      if (l > 1 || !activated) activate(network_.activations[l - 1], units);
      if (l + 1 == layers.size() && !network_.last_by_output.empty()) {
        return multiply_narrow(layers[l], network_.last_by_output, units, out);
      }
      multiply(layers[l], units[0].at, width * kUnits, out.rows, buffers_[l].data());
    }
    for (std::size_t i = 0; i < out.rows; ++i) {
      const Units* row = &buffers_.back()[i * layers.back().width];
      for (std::size_t k = 0; k < out.columns; ++k) out(i, k) = row[k / kUnits].at[k % kUnits];
    }
  }

 private:
  const Network& network_;
  std::vector<std::vector<Units>> buffers_;
};

class NetworkMaskEvaluator final : public MaskEvaluator {
 public:
  NetworkMaskEvaluator(const Network& network, const Background& background, IndexSpan columns)
      : network_(network),
        background_(background),
        columns_(columns.begin(), columns.end()),
        players_(gathered(background.column_players, columns)) {}

  double row_nanos() const override { return network_.nanos_from(1); }

  void evaluate(const Strips& strips, Matrix out) const override {
    const Layer& first = network_.layers[0];
    const bool rectified = network_.activations[0] == Activation::relu;
    Forward forward(network_);
    PairLayer pair(first);
    std::vector<float> row(columns_.size()), reference(columns_.size());
    strips.for_each([&](const Strip& strip, const auto* planes, std::size_t at, bool starts_pair) {
      if (starts_pair) {
        for (std::size_t i = 0; i < columns_.size(); ++i) {
          row[i] = static_cast<float>(strips.rows(strip.row, columns_[i]));
          reference[i] = static_cast<float>(background_.features(strip.reference, columns_[i]));
        }
        start_pair(first, players_, row.data(), reference.data(), pair);
      }
      mix_strip(pair, planes, strip.count, rectified, forward.first_layer());
      forward.finish(rectified, slice(out, at, strip.count));
    });
  }

 private:
  const Network& network_;
  const Background& background_;
  Indices columns_, players_;
};

void Network::apply(const Column* in, std::size_t count, Column* out, Column*) const {
  std::vector<float> rows(kStripRows * inputs());
  for (std::size_t j = 0; j < inputs(); ++j) {
    for (std::size_t i = 0; i < count; ++i) rows[i * inputs() + j] = static_cast<float>(in[j][i]);
  }
  std::vector<double> buffer(count * outputs());
  const Matrix results{buffer.data(), count, outputs()};
  Forward forward(*this);
  multiply(layers[0], rows.data(), inputs(), count, forward.first_layer());
  forward.finish(false, results);
  read_block(results, out);
}

std::unique_ptr<MaskEvaluator> Network::bind(const Background& background, IndexSpan columns,
                                             const Execution& execution) const {
  if (background.any_derived(columns)) return Node::bind(background, columns, execution);
  return std::make_unique<NetworkMaskEvaluator>(*this, background, columns);
}

}  // namespace
}  // namespace model

std::vector<stages::Activation> stages::activations(std::string_view names) {
  std::vector<Activation> kinds;
  for (std::size_t begin = 0, end = 0; begin <= names.size(); begin = end + 1) {
    end = std::min(names.find(',', begin), names.size());
    const auto* found = std::ranges::find(kActivationNames, names.substr(begin, end - begin));
    require(found != std::end(kActivationNames), "a network has an unknown activation");
    kinds.push_back(static_cast<Activation>(found - kActivationNames));
  }
  return kinds;
}

Stage stages::network(std::span<const DenseLayer> layers, std::span<const Activation> activations) {
  require(!layers.empty() && (activations.size() == 1 || activations.size() + 1 == layers.size()),
          "a network needs a layer, and an activation between each two");
  std::vector<Activation> kinds(activations.begin(), activations.end());
  if (kinds.size() == 1) kinds.assign(layers.size() - 1, activations[0]);
  std::size_t width = layers[0].weights.rows;
  for (const auto& [weights, bias] : layers) {
    require(weights.rows == width && weights.columns == bias.size() && !bias.empty(),
            "the layers' shapes do not fit together");
    width = bias.size();
  }
  if (std::ranges::any_of(kinds, [](Activation kind) { return kind != Activation::identity; })) {
    return model::make_stage<model::Network>(layers, std::move(kinds));
  }
  std::vector<Stage> steps;
  for (const DenseLayer& layer : layers) steps.push_back(model::as_affine(layer));
  return chain(steps);
}

}  // namespace nearshap
