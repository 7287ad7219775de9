# psctl_devices is carried to GPU machines, so it links no shared library but CUDA's, NCCL and libc.
# It takes from the engine's archives only what it calls, and has its own fmt, toml++ and
# matrix product.
find_library(XXHASH_ARCHIVE libxxhash.a REQUIRED)
add_library(device_suite OBJECT backend.cc benchmark.cc collective_test.cc main.cc net_test.cc
            op_test.cc team_test.cc)
add_library(device_examples OBJECT example.cc op_cases.cc)
add_library(device_stand_ins OBJECT fmt.cc plain_multiply.cc toml.cc)
foreach(target device_suite device_examples)
  target_include_directories(${target} PRIVATE
                             $<TARGET_PROPERTY:psctl_model,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
target_include_directories(device_stand_ins PRIVATE ${PROJECT_SOURCE_DIR})
set_source_files_properties(toml.cc PROPERTIES COMPILE_OPTIONS -O0)
set_target_properties(device_stand_ins PROPERTIES UNITY_BUILD OFF)

function(device_program name)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE device_suite device_examples device_stand_ins ${ARGN})
  foreach(folder model metrics ops graph batch device features job blocks settings plugin collective
          base)
    target_link_libraries(${name} PRIVATE $<TARGET_FILE:psctl_${folder}>)
    add_dependencies(${name} psctl_${folder})
  endforeach()
  target_link_libraries(${name} PRIVATE ${XXHASH_ARCHIVE} GTest::gmock Threads::Threads)
  target_link_options(${name} PRIVATE LINKER:--gc-sections)
  if(NOT PSCTL_SANITIZE)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

if(NOT TARGET cuda_objects)
  device_program(psctl_devices)
else()
  device_program(psctl_devices cuda_objects cuda_runtime)

  add_library(cuda_simulator OBJECT simulated_cuda.cc simulated_nccl.cc)
  target_link_libraries(cuda_simulator PRIVATE cuda_objects)
  set_target_properties(cuda_simulator PROPERTIES POSITION_INDEPENDENT_CODE ON)
  device_program(psctl_devices_simulated cuda_objects cuda_simulator)
  gtest_discover_tests(psctl_devices_simulated DISCOVERY_MODE PRE_TEST TEST_PREFIX Simulated.
                       TEST_FILTER *Cuda* NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)

  add_library(simulated_cuda MODULE)
  target_link_libraries(simulated_cuda PRIVATE cuda_objects cuda_simulator psctl_collective)
  set_target_properties(simulated_cuda PROPERTIES PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${test_plugins})
  add_dependencies(psctl_tests simulated_cuda)

  add_custom_target(gpu_archive COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack.sh ${PROJECT_BINARY_DIR}
                    USES_TERMINAL VERBATIM)
  add_dependencies(gpu_archive psctl clicklog psctl_devices psctl_devices_simulated simulated_cuda)
endif()
gtest_discover_tests(psctl_devices DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 600)
add_dependencies(psctl_tests psctl_devices)
