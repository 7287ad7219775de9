find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)
add_compile_definitions(PSCTL_BUILD_DIR="${PROJECT_BINARY_DIR}"
                        PSCTL_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PSCTL_PYARROW="${PSCTL_PYARROW}")

# An accessor at two versions of its layout, an optimizer, and a shared object that is no plugin.
set(test_plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins)
foreach(version 1 2)
  psctl_plugin(probe_${version} ${test_plugins} probe${version} plugins/probe.c)
  target_compile_definitions(probe_${version} PRIVATE PROBE_LAYOUT=${version})
endforeach()
psctl_plugin(calendar ${test_plugins} calendar plugins/calendar.c)
psctl_plugin(no_plugin ${test_plugins} no_plugin plugins/no_plugin.c)

# v1_plugin(NAME SOURCE LAYOUT [FROZEN]) builds against today's headers, or the copy of version 1.
function(v1_plugin name source layout)
  psctl_plugin(${name} ${test_plugins} ${name} plugins/v1/${source})
  target_compile_definitions(${name} PRIVATE LAYOUT=${layout})
  if(ARGN)
    target_include_directories(${name} BEFORE PRIVATE plugins/v1)
  endif()
  add_dependencies(psctl_tests ${name})
endfunction()

add_library(click_log STATIC support/click_log.cc)
target_link_libraries(click_log PUBLIC psctl_base)

add_executable(make_sample support/make_sample.cc)
target_link_libraries(make_sample PRIVATE click_log)

add_executable(clicklog bench/clicklog.cc)
add_executable(long_tail bench/long_tail.cc)
target_link_libraries(long_tail PRIVATE psctl_base)
add_executable(bench_products bench/products.cc)
target_link_libraries(bench_products PRIVATE psctl_device)
add_executable(bench_table bench/table.cc)
target_link_libraries(bench_table PRIVATE psctl_checkpoint)
find_package(PkgConfig REQUIRED)
pkg_check_modules(rocksdb QUIET IMPORTED_TARGET rocksdb)
if(rocksdb_FOUND)
  add_executable(bench_row_stores bench/row_stores.cc)
  target_link_libraries(bench_row_stores PRIVATE psctl_table PkgConfig::rocksdb)
endif()

add_executable(dump_step crosscheck/dump_step.cc)
target_link_libraries(dump_step PRIVATE psctl_input psctl_model nlohmann_json::nlohmann_json)
target_compile_options(dump_step PRIVATE -O0)

# With another compiler they are only compiled, so that they cannot rot.
add_library(fuzz_target OBJECT fuzz/readers.cc)
target_link_libraries(fuzz_target PUBLIC psctl_init psctl_input)
add_library(fuzz_wire_target OBJECT fuzz/wire.cc)
target_link_libraries(fuzz_wire_target PUBLIC psctl_ps)
if(PSCTL_SANITIZE MATCHES fuzzer)
  add_executable(fuzz_wire support/memory_file_system.cc)
  target_link_libraries(fuzz_wire PRIVATE fuzz_wire_target -fsanitize=fuzzer)
  add_custom_target(fuzzers DEPENDS fuzz_readers fuzz_wire bundled_plugins)
  add_executable(fuzz_readers support/memory_file_system.cc)
  target_link_libraries(fuzz_readers PRIVATE fuzz_target -fsanitize=fuzzer)
endif()

file(GLOB_RECURSE tests CONFIGURE_DEPENDS commands/*_test.cc engine/*_test.cc)
add_executable(psctl_tests ${tests} support/checkpoint_contents.cc support/cluster.cc
               support/command_line.cc support/files.cc
               support/jobs.cc support/logs.cc support/main.cc support/memory_file_system.cc
               support/page.cc support/ranks.cc support/serving.cc)
target_link_libraries(psctl_tests PRIVATE click_log psctl_client psctl_serving psctl_train
                      GTest::gmock)
# The tests' own code is slow to optimise, and has little to do.
target_compile_options(psctl_tests PRIVATE -O0)
add_dependencies(psctl_tests psctl probe_1 probe_2 calendar no_plugin)
v1_plugin(frozen_accessor accessor.c 1 FROZEN)
v1_plugin(frozen_accessor2 accessor.c 2 FROZEN)
v1_plugin(frozen_optimizer optimizer.c 1 FROZEN)
v1_plugin(rebuilt_accessor accessor.c 1)
v1_plugin(rebuilt_optimizer optimizer.c 1)
v1_plugin(helper1 helper.cc 1)
v1_plugin(helper2 helper.cc 2)
add_subdirectory(devices)
add_subdirectory(s3)

add_executable(dump_ops crosscheck/dump_ops.cc)
target_link_libraries(dump_ops PRIVATE device_examples psctl_export)
target_compile_options(dump_ops PRIVATE -O0)

# `./setup.sh quick` leaves these out. Each waits for deadlines, or trains for many seconds.
set(slow_suites Bundled Chaos ClientLibrary ComposedNet Cuda/Gpu DefaultGate DiskFault DiskFault/OneFailure
    Encrypted Faulty Following GateOnRealLogs Heads HtmlReport Https Install Learning
    LongTlsSession Manual Online Online/Memory OnlineFault
    PeakMemory Plateaus PluginKit Presets Publishing Ranks RealData RealData/RealSet Resume Separate
    ServingLoad SharedLayers SharedLayerFault Stopping TableFormats TablesOnDisk Training WarmStart)
list(TRANSFORM slow_suites APPEND ".*")
list(JOIN slow_suites ":" slow_tests)
gtest_discover_tests(psctl_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     TEST_FILTER "${slow_tests}" PROPERTIES TIMEOUT 600 LABELS slow)
gtest_discover_tests(psctl_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     TEST_FILTER "-${slow_tests}" PROPERTIES TIMEOUT 600)
