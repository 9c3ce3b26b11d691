# A project of its own, which knows nearshap only as an installed package.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

find_package(nearshap 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE nearshap::core)

enable_testing()
add_test(NAME consumer COMMAND consumer)
# Worked out from the definitions.
set(expected [[
x0: 2.000 \(error 0.943\), nearby 1.107
x1: 1.000 \(error 0.471\), nearby 0.755
x2: 0.000 \(error 1.247\), nearby 0.359
]])
set_tests_properties(consumer PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}$")
