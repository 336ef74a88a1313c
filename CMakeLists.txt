cmake_minimum_required(VERSION 3.18)
project(distpairs LANGUAGES C)

set(CMAKE_C_STANDARD 11)
if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(FATAL_ERROR "distpairs needs GCC or a compiler built on Clang, not ${CMAKE_C_COMPILER_ID}. "
                      "Name one, as in: CC=gcc pip install .")
endif()
# The contract fixes every rounding, so the compiler may not reorder sums, as Intel's does unasked,
# or fuse a multiply with an add. -fno-fast-math resets the flags that follow it.
add_compile_options(-O3 -Wall -Wextra -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU")  # tests are joined by | on purpose, to spare branches
  add_compile_options(-Wno-unknown-warning-option -Wno-bitwise-instead-of-logical)
endif()
add_link_options(-O3 -fno-fast-math)  # or loading a library would flush subnormal numbers to zero

# Each library is built once for each instruction set, and distpairs/base/kernels.py picks at run time.
set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  set(flags_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND instruction_sets neon)
  set(flags_neon -DNEON)
endif()

# The C files under each of these folders make one library.
foreach(path dialect pairs count scattering clustering companions/fdtd companions/smearing companions/stream)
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
