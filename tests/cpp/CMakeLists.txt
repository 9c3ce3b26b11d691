file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
find_package(Threads REQUIRED)
add_executable(nearshap_tests ${test_sources})
target_link_libraries(nearshap_tests PRIVATE nearshap::core nearshap::c Threads::Threads)
target_include_directories(nearshap_tests PRIVATE . ${PROJECT_SOURCE_DIR}/cpp/src)
target_compile_definitions(nearshap_tests PRIVATE NEARSHAP_TEST_FILES="${PROJECT_SOURCE_DIR}/tests/files")
nearshap_warn(nearshap_tests)
# Some tests compare to the last bit, so every inlined copy of their model must round alike.
if(NOT MSVC)
  target_compile_options(nearshap_tests PRIVATE -ffp-contract=off)
endif()

add_test(NAME nearshap_tests COMMAND nearshap_tests)
# Several threads even on a machine with one core.
set_tests_properties(nearshap_tests PROPERTIES ENVIRONMENT OMP_NUM_THREADS=3)
