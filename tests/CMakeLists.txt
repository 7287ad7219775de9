find_package(GTest REQUIRED)
include(GoogleTest)

# The same plugin at two versions of its layout, and a shared object that is no plugin.
set(test_plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins)
foreach(version 1 2)
  psctl_plugin(probe_${version} ${test_plugins} probe${version} plugins/probe.c)
  target_compile_definitions(probe_${version} PRIVATE PROBE_LAYOUT=${version})
endforeach()
psctl_plugin(no_plugin ${test_plugins} no_plugin plugins/no_plugin.c)

add_library(click_log STATIC support/click_log.cc)
target_link_libraries(click_log PUBLIC psctl_base)

add_executable(make_sample support/make_sample.cc)
target_link_libraries(make_sample PRIVATE click_log)

add_executable(clicklog bench/clicklog.cc)

file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
add_executable(psctl_tests ${tests} support/command_line.cc support/files.cc support/jobs.cc
               support/main.cc support/memory_file_system.cc)
target_link_libraries(psctl_tests PRIVATE click_log psctl_export psctl_train GTest::gmock)
target_compile_definitions(psctl_tests PRIVATE PSCTL_BUILD_DIR="${PROJECT_BINARY_DIR}"
                           PSCTL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The tests' own code is slow to optimise, and has little to do.
target_compile_options(psctl_tests PRIVATE -O0)
add_dependencies(psctl_tests psctl probe_1 probe_2 no_plugin)
gtest_discover_tests(psctl_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     PROPERTIES TIMEOUT 600)
