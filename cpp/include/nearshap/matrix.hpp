#pragma once

#include <cstddef>
#include <span>

namespace nearshap {

// A view of a dense row-major matrix that somebody else owns.
template <class T>
struct MatrixView {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;

  std::span<T> row(std::size_t i) const { return {data + i * columns, columns}; }
  T& operator()(std::size_t i, std::size_t j) const { return data[i * columns + j]; }
  std::size_t size() const { return rows * columns; }
  operator MatrixView<const T>() const { return {data, rows, columns}; }
};

using ConstMatrix = MatrixView<const double>;
using Matrix = MatrixView<double>;

}  // namespace nearshap
