# The CUDA module, wherever the toolkit and NCCL are found.
set(PSCTL_CUDA AUTO CACHE STRING "Whether to build the CUDA module: AUTO, ON or OFF")
set(PSCTL_CUDA_ARCHITECTURES "75;80;90" CACHE STRING "Each also serves later GPUs, through its PTX")
if(NOT PSCTL_CUDA)
  return()
endif()
find_package(CUDAToolkit 12 QUIET GLOBAL)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
set(nccl_version 0)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h nccl_version REGEX "^#define NCCL_VERSION_CODE ")
  string(REGEX MATCH "[0-9]+" nccl_version "${nccl_version}")
endif()
if(NOT CUDAToolkit_FOUND OR NOT nccl_version GREATER_EQUAL 22600)
  set(needs "the CUDA Toolkit, 12 or later, and NCCL, 2.26 or later")
  if(NOT PSCTL_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "PSCTL_CUDA needs ${needs}")
  endif()
  message(NOTICE "This psctl will not train on GPUs, which needs ${needs}")
  return()
endif()

set(CUDAToolkit_LIBRARY_DIR ${CUDAToolkit_LIBRARY_DIR} PARENT_SCOPE)

# nvcc is called by hand, because CMake 3.25.1 does not know that it has C++20.
set(launch ${CMAKE_CURRENT_BINARY_DIR}/launch.cu.o)
foreach(number ${PSCTL_CUDA_ARCHITECTURES})
  list(APPEND nvcc_flags -gencode arch=compute_${number},code=[sm_${number},compute_${number}])
endforeach()
if(PSCTL_WERROR)
  list(APPEND nvcc_flags -Werror all-warnings)
endif()
add_custom_command(OUTPUT ${launch} DEPFILE ${launch}.d
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O3 --expt-relaxed-constexpr ${nvcc_flags}
          -Xcompiler -fPIC,-fvisibility=hidden -I ${PROJECT_SOURCE_DIR} -MD -MF ${launch}.d
          -c ${CMAKE_CURRENT_LIST_DIR}/launch.cu -o ${launch}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/launch.cu VERBATIM)

# The tests link these objects to a simulator too, in place of cuda_runtime.
add_library(cuda_objects OBJECT device/modules/cuda.cc device/modules/cuda_device.cc
            device/modules/nccl_collective.cc)
target_include_directories(cuda_objects PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(cuda_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                           ${NCCL_INCLUDE_DIR})
add_library(cuda_runtime STATIC ${launch})
set_target_properties(cuda_runtime PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(cuda_runtime PUBLIC CUDA::cudart_static CUDA::cublas ${NCCL_LIBRARY})

psctl_module(cuda)
target_link_libraries(cuda_module PRIVATE cuda_objects cuda_runtime psctl_collective)
target_link_options(cuda_module PRIVATE LINKER:--as-needed)
if(NOT PSCTL_SANITIZE)
  target_link_options(cuda_module PRIVATE LINKER:--no-undefined)
endif()
