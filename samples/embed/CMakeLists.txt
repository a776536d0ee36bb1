cmake_minimum_required(VERSION 3.20)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 90)
endif()
project(embed LANGUAGES CXX CUDA)

find_package(CUDAToolkit REQUIRED)
find_program(FUSEC fusec REQUIRED)
list(GET CMAKE_CUDA_ARCHITECTURES 0 FUSEC_ARCH)
string(REGEX MATCH "^[0-9]+" FUSEC_ARCH "${FUSEC_ARCH}")

# Adds NAME.cu and NAME.h, made from NAME.fir, to a target. Further arguments go to fusec.
function(target_fusion target file)
  get_filename_component(name "${file}" NAME_WE)
  get_filename_component(source "${file}" ABSOLUTE)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  add_custom_command(
    OUTPUT "${stem}.cu" "${stem}.h"
    COMMAND "${FUSEC}" compile "${source}" --arch "sm_${FUSEC_ARCH}" ${ARGN}
            -o "${stem}.cu" --header "${stem}.h"
    DEPENDS "${source}"
    VERBATIM)
  target_sources(${target} PRIVATE "${stem}.cu" "${stem}.h")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

add_executable(embed main.cpp)
target_compile_features(embed PRIVATE cxx_std_17 cuda_std_17)
target_link_libraries(embed PRIVATE CUDA::cudart_static)
target_fusion(embed row_shares.fir --hint M=4096 --hint N=1024)
