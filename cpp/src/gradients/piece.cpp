#include "gradients/piece.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace nearshap::gradients {
namespace {

constexpr std::size_t kStripRows = 64;
// The share of the flips that ignore the gradients, and so find steps that no gradient shows.
// Chosen: no flip then counts for more than four times what it would in an even draw.
constexpr double kEvenShare = 0.25;
// In log odds. It only keeps the odds within single precision.
constexpr float kLongestStep = 80;

void clear(Plan& plan, std::size_t players) {
  plan.players = players;
  plan.rows = 0;
  plan.strips.clear();
  plan.planes.clear();
}

// Returns the new strip's planes, all 0.
std::span<std::uint64_t> add_strip(Plan& plan, std::uint32_t row, std::uint32_t reference,
                                   std::size_t count) {
  plan.strips.push_back({row, reference, plan.rows, static_cast<std::uint32_t>(count)});
  plan.rows += count;
  plan.planes.resize(plan.planes.size() + plan.players);
  return std::span(plan.planes).last(plan.players);
}

// Owen's (1972) form of the Shapley value: each player joins with a chance t that is uniform on
// [0, 1]. A half takes one t from each quarter of that range.
void draw_members(std::span<std::uint8_t> members, Random& random) {
  std::array<double, kPairs> chances;
  for (std::size_t pair = 0; pair < kPairs; ++pair)
    chances[pair] = (static_cast<double>(pair % 2) + random.uniform()) / 4;
  for (std::uint8_t& bits : members) {
    unsigned drawn = 0;
    for (std::size_t pair = 0; pair < kPairs; ++pair)
      drawn |= (random.uniform() < chances[pair] ? 1u : 2u) << (2 * pair);
    bits = static_cast<std::uint8_t>(drawn);
  }
}

// A probability is nearer to linear in its log odds. So each guess becomes a step in those, which
// is then taken along the logistic curve.
void bend(Visit& visit, ConstMatrix outputs) {
  const std::size_t count = visit.players.size();
  for (std::size_t point = 0; point < kPoints; ++point) {
    for (std::size_t k = 0; k < outputs.columns; ++k) {
      const auto p = static_cast<float>(outputs(point, k));
      const float slope = p * (1 - p);
      if (!(slope > 0)) continue;
      for (std::size_t place = 0; place < count; ++place) {
        float& guess = visit.guesses[(point * count + place) * outputs.columns + k];
        const float sign = (visit.members[place] >> point) & 1 ? -1.0f : 1.0f;
        const float growth = std::expm1(std::min(sign * guess / slope, kLongestStep));
        guess = sign * slope * growth / (1 + p * growth);
      }
    }
  }
}

}  // namespace

Piece::Piece(const References& references, Cells rows, std::size_t row, std::size_t outputs,
             std::span<const std::uint32_t> visited, Random random)
    : references_(references),
      cells_(rows.values.row(row)),
      row_(static_cast<std::uint32_t>(row)),
      outputs_(outputs),
      random_(random),
      visits_(visited.size()) {
  std::vector<std::uint32_t> players(references.players());
  for (std::size_t v = 0; v < visited.size(); ++v) {
    Visit& visit = visits_[v];
    visit.reference = visited[v];
    const auto differing =
        std::span(players).first(references.differing(rows, row, visited[v], players));
    visit.players.assign(differing.begin(), differing.end());
    visit.members.resize(differing.size());
    visit.corrections.resize(2 * differing.size() * outputs);
    draw_members(visit.members, random_);
  }
}

void Piece::plan_points(Plan& plan) const {
  clear(plan, references_.players());
  for (const Visit& visit : visits_) {
    const auto planes = add_strip(plan, row_, visit.reference, kPoints);
    for (std::size_t i = 0; i < visit.players.size(); ++i)
      planes[visit.players[i]] = visit.members[i];
  }
}

void Piece::absorb_points(ConstMatrix outputs, MatrixView<const float> gradients,
                          bool probabilities) {
  struct Column {
    std::size_t number, place;
    float gap;
  };
  point_outputs_.assign(outputs.data, outputs.data + outputs.size());
  const auto column_players = references_.column_players();
  std::vector<std::size_t> places(references_.players());
  std::vector<Column> columns;
  for (std::size_t v = 0; v < visits_.size(); ++v) {
    Visit& visit = visits_[v];
    const std::size_t count = visit.players.size();
    std::ranges::fill(places, count);
    for (std::size_t i = 0; i < count; ++i) places[visit.players[i]] = i;
    const auto reference = references_.cells(visit.reference);
    columns.clear();
    for (std::size_t c = 0; c < cells_.size(); ++c) {
      const double gap = cells_[c] - reference[c];
      if (places[column_players[c]] < count && std::abs(gap) < 1e30)
        columns.push_back({c, places[column_players[c]], static_cast<float>(gap)});
    }
    visit.guesses.assign(kPoints * count * outputs_, 0.0f);
    for (std::size_t point = 0; point < kPoints; ++point) {
      for (std::size_t k = 0; k < outputs_; ++k) {
        const auto slopes = gradients.row(v * kPoints + point).subspan(k * cells_.size());
        for (const Column& column : columns) {
          visit.guesses[(point * count + column.place) * outputs_ + k] +=
              column.gap * slopes[column.number];
        }
      }
    }
    if (probabilities) bend(visit, {&outputs(v * kPoints, 0), kPoints, outputs_});
    for (float& guess : visit.guesses) guess = std::isfinite(guess) ? guess : 0.0f;
  }
}

// A guess is off where the model bends, and it bends most where it is steep. So a player's score is
// the size of its own guess plus the mean size at its point.
std::vector<float> Piece::scores() const {
  std::vector<float> scores;
  for (const Visit& visit : visits_) {
    const std::size_t count = visit.players.size();
    for (std::size_t point = 0; point < kPoints; ++point) {
      scores.resize(scores.size() + count);
      const auto own = std::span(scores).last(count);
      const float* guess = visit.guesses.data() + point * count * outputs_;
      float sum = 0;
      for (float& score : own) {
        for (std::size_t k = 0; k < outputs_; ++k) score = std::max(score, std::abs(*guess++));
        sum += score;
      }
      for (float& score : own) score += sum / static_cast<float>(count);
    }
  }
  return scores;
}

void Piece::plan_flips(double expected, std::size_t most, Plan& plan) {
  const std::vector<float> all = scores();
  const double total = std::accumulate(all.begin(), all.end(), 0.0);
  const bool guided = std::isnormal(total);
  const double even = expected * (guided ? kEvenShare : 1.0) /
                      static_cast<double>(std::max<std::size_t>(all.size(), 1));
  const double rate = guided ? expected * (1 - kEvenShare) / total : 0.0;
  clear(plan, references_.players());
  auto score = all.begin();
  for (std::uint32_t v = 0; v < visits_.size(); ++v) {
    const std::size_t first = flips_.size();
    for (std::uint32_t point = 0; point < kPoints; ++point) {
      for (std::uint32_t place = 0; place < visits_[v].players.size(); ++place, ++score) {
        // Each is drawn alone, so that rounding in one gradient does not move the other flips.
        const double probability = guided ? even + rate * *score : even;
        if (random_.uniform() < probability && flips_.size() < most)
          flips_.push_back({v, point, place, std::min(probability, 1.0)});
      }
    }
    for (std::size_t at = first; at < flips_.size(); at += kStripRows)
      write(std::span(flips_).subspan(at, std::min(kStripRows, flips_.size() - at)), plan);
  }
}

void Piece::write(std::span<const Flip> strip, Plan& plan) const {
  const Visit& visit = visits_[strip[0].visit];
  std::array<std::uint64_t, kPoints> rows_at = {};
  for (std::size_t i = 0; i < strip.size(); ++i) rows_at[strip[i].point] |= std::uint64_t{1} << i;
  // The plane of a player, by the set of points that hold it.
  std::array<std::uint64_t, 1 << kPoints> plane_of = {};
  for (unsigned points = 1; points < plane_of.size(); ++points) {
    const auto lowest = static_cast<std::size_t>(std::countr_zero(points));
    plane_of[points] = plane_of[points & (points - 1)] | rows_at[lowest];
  }
  const auto planes = add_strip(plan, row_, visit.reference, strip.size());
  for (std::size_t i = 0; i < visit.players.size(); ++i)
    planes[visit.players[i]] = plane_of[visit.members[i]];
  for (std::size_t i = 0; i < strip.size(); ++i)
    planes[visit.players[strip[i].place]] ^= std::uint64_t{1} << i;
}

// Each gap counts for 1 over its probability (Horvitz and Thompson, 1952).
void Piece::absorb_flips(ConstMatrix outputs) {
  for (std::size_t i = 0; i < flips_.size(); ++i) {
    const auto& [v, point, place, probability] = flips_[i];
    Visit& visit = visits_[v];
    const std::size_t count = visit.players.size(), half = point / (kPoints / 2);
    const bool left = (visit.members[place] >> point) & 1;
    for (std::size_t k = 0; k < outputs_; ++k) {
      const double change = outputs(i, k) - point_outputs_[(v * kPoints + point) * outputs_ + k];
      const double guess = visit.guesses[(point * count + place) * outputs_ + k];
      visit.corrections[(half * count + place) * outputs_ + k] +=
          ((left ? -change : change) - guess) / (probability * (kPoints / 2));
    }
  }
}

}  // namespace nearshap::gradients
