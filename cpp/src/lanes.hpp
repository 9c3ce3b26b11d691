#pragma once

#include <cstddef>
#include <cstring>

#include "simd.hpp"

// NEARSHAP_INLINE_LAMBDA goes after a lambda's parameters, and NEARSHAP_UNROLL before a short loop.
#if defined(__GNUC__)
#define NEARSHAP_INLINE_LAMBDA __attribute__((always_inline))
#define NEARSHAP_UNROLL _Pragma("GCC unroll 16")
#else
#define NEARSHAP_INLINE_LAMBDA
#define NEARSHAP_UNROLL
#endif

namespace nearshap {

// Lanes<T> is 32 bytes of numbers that are worked on together, for kernels that must keep their
// sums in registers.
template <class T>
constexpr std::size_t kLanes = 32 / sizeof(T);

template <class T>
struct LanesOf {
#if defined(__GNUC__)
  typedef T Type __attribute__((vector_size(32)));
#else
  struct Type {
    T at[kLanes<T>];

    friend Type operator-(T a, Type b) {
      for (T& lane : b.at) lane = a - lane;
      return b;
    }
    friend Type operator+(Type a, T b) {
      for (T& lane : a.at) lane += b;
      return a;
    }
    friend Type operator*(Type a, T b) {
      for (T& lane : a.at) lane *= b;
      return a;
    }
    friend Type operator*(Type a, const Type& b) {
      for (std::size_t i = 0; i < kLanes<T>; ++i) a.at[i] *= b.at[i];
      return a;
    }
    void operator+=(const Type& b) {
      for (std::size_t i = 0; i < kLanes<T>; ++i) at[i] += b.at[i];
    }
  };
#endif
};

template <class T>
using Lanes = typename LanesOf<T>::Type;

template <class T>
NEARSHAP_INLINE void load(Lanes<T>& lanes, const T* from) {
  std::memcpy(&lanes, from, sizeof lanes);
}

template <class T>
NEARSHAP_INLINE void store(const Lanes<T>& lanes, T* to) {
  std::memcpy(to, &lanes, sizeof lanes);
}

}  // namespace nearshap
