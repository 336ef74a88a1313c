cmake_minimum_required(VERSION 3.18)
project(distpairs LANGUAGES C)

set(CMAKE_C_STANDARD 11)
# The contract fixes every rounding, so the compiler may not fuse a multiply with an add.
add_compile_options(-O3 -Wall -Wextra -ffp-contract=off -fno-math-errno -fno-trapping-math)

# Each library is built once for each instruction set, and distpairs/base/kernels.py picks at run time.
set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  set(flags_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
endif()

# The C files under each of these folders make one library.
foreach(path dialect pairs count clustering companions/fdtd companions/smearing companions/stream)
  get_filename_component(folder ${path} NAME)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS kernels/${path}/*.c)
  foreach(set ${instruction_sets})
    add_library(${folder}-${set} MODULE ${sources})
    set_target_properties(${folder}-${set} PROPERTIES PREFIX "" SUFFIX ".so")
    target_compile_options(${folder}-${set} PRIVATE ${flags_${set}})
    target_include_directories(${folder}-${set} PRIVATE kernels)
    target_link_libraries(${folder}-${set} PRIVATE m)
    if(SKBUILD_STATE STREQUAL "wheel")
      install(TARGETS ${folder}-${set} DESTINATION distpairs/lib)
    else()
      set_target_properties(${folder}-${set} PROPERTIES
                            LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/distpairs/lib)
    endif()
  endforeach()
endforeach()

if(SKBUILD_STATE STREQUAL "wheel")
  install(DIRECTORY kernels configs DESTINATION distpairs)
endif()
