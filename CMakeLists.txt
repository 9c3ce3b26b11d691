cmake_minimum_required(VERSION 3.24)
project(nearshap VERSION 0.1.0 LANGUAGES CXX)

# SKBUILD is "2", which option() would take for OFF.
set(under_pip OFF)
if(SKBUILD)
  set(under_pip ON)
endif()
option(NEARSHAP_PYTHON "Build the Python extension" ${under_pip})
option(NEARSHAP_OPENMP "Take threads from OpenMP, where the compiler has it, and not std::thread" ON)
option(NEARSHAP_TESTS "Build the C++ tests" OFF)
option(NEARSHAP_CLEAN_BUILD "Speed up a first build, at the cost of rebuilds and ccache" ${under_pip})
option(NEARSHAP_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(MSVC)
  # The bindings and Eigen's templates need more sections than a default object file holds.
  add_compile_options(/bigobj /utf-8)
endif()

function(nearshap_warn target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow)
  endif()
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${NEARSHAP_WERROR})
endfunction()

find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/src/*.cpp)
add_library(nearshap_core STATIC ${core_sources})
add_library(nearshap::core ALIAS nearshap_core)
set_target_properties(
  nearshap_core PROPERTIES EXPORT_NAME core POSITION_INDEPENDENT_CODE ON
                           CXX_VISIBILITY_PRESET hidden)
target_compile_features(nearshap_core PUBLIC cxx_std_20)
target_include_directories(
  nearshap_core
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
  PRIVATE cpp/src)
target_link_libraries(nearshap_core PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>)
target_compile_definitions(nearshap_core PRIVATE EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
if(NOT MSVC)
  # None of these changes a result; they let loops with selects, roots and sums vectorise.
  target_compile_options(nearshap_core PRIVATE -fno-math-errno -fno-trapping-math -fopenmp-simd)
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # `omp simd` is a permission here. Clang would warn wherever it chooses not to use it.
  target_compile_options(nearshap_core PRIVATE -Wno-pass-failed)
endif()
nearshap_warn(nearshap_core)
if(NEARSHAP_CLEAN_BUILD)
  target_precompile_headers(nearshap_core PRIVATE <algorithm> <cmath> <functional> <memory> <numeric>
                            <optional> <span> <stdexcept> <vector>)
  set_source_files_properties(cpp/src/support/parallel.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()

set(with_openmp OFF)
if(NEARSHAP_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    set(with_openmp ON)
    # Only this file sees OpenMP, so turning it on or off compiles nothing else again.
    set_source_files_properties(
      cpp/src/support/parallel.cpp PROPERTIES COMPILE_FLAGS "${OpenMP_CXX_FLAGS}"
                                      INCLUDE_DIRECTORIES "${OpenMP_CXX_INCLUDE_DIRS}")
    target_link_libraries(nearshap_core PRIVATE $<LINK_ONLY:OpenMP::OpenMP_CXX>)
  endif()
endif()
if(NOT with_openmp)
  find_package(Threads REQUIRED)
  target_link_libraries(nearshap_core PRIVATE $<LINK_ONLY:Threads::Threads>)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/nearshap)
configure_file(cpp/nearshap-config.cmake.in nearshap-config.cmake @ONLY)
write_basic_package_version_file(nearshap-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS nearshap_core EXPORT nearshap-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# The headers that docs/embedding.md describes, and those that they include.
set(pending nearshap.h explain.hpp tree_file.hpp)
set(public_headers)
while(pending)
  list(POP_FRONT pending name)
  set(header ${PROJECT_SOURCE_DIR}/cpp/include/nearshap/${name})
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    file(STRINGS ${header} included REGEX "^#include \"nearshap/")
    list(TRANSFORM included REPLACE ".*/(.*)\".*" "\\1")
    list(APPEND pending ${included})
  endif()
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})
install(FILES ${public_headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nearshap)
install(EXPORT nearshap-targets NAMESPACE nearshap:: DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/nearshap-config.cmake
              ${PROJECT_BINARY_DIR}/nearshap-config-version.cmake DESTINATION ${package_dir})
install(FILES LICENSE licenses/EIGEN.txt DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/nearshap)

if(NOT SKBUILD)
  add_subdirectory(cpp/c_api)
endif()

if(NEARSHAP_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

if(NEARSHAP_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE nearshap::core)
  # Python uses the core's own jackknife and reader of tree files, which are private.
  set_source_files_properties(cpp/bindings/tree_file.cpp cpp/bindings/weighting.cpp PROPERTIES
                              SKIP_UNITY_BUILD_INCLUSION ON INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/cpp/src)
  if(NOT MSVC)
    # The bindings hold no hot loops, and compile in half the time at this level.
    target_compile_options(_core PRIVATE -O1)
  endif()
  # As one file, pybind11 is compiled once. Each binding file's `submodule` gets a name of its own.
  set_target_properties(_core PROPERTIES UNITY_BUILD ${NEARSHAP_CLEAN_BUILD} UNITY_BUILD_BATCH_SIZE 0
                                         UNITY_BUILD_UNIQUE_ID submodule)
  nearshap_warn(_core)
  install(TARGETS _core LIBRARY DESTINATION nearshap COMPONENT python)
endif()
