# find_package(Weir) gives these targets:
#   Weir::weir  The C++ API, "weir/weir.h".
#   Weir::c     TensorFlow's C API, "tensorflow/c/c_api.h".
#   Weir::mpi   "weir/mpi/mpi.h". A project that links it calls find_package(MPI) too.

if(TARGET Weir::weir)
  return()
endif()

get_filename_component(_weir_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(Weir::weir SHARED IMPORTED)
set_target_properties(Weir::weir PROPERTIES
  IMPORTED_LOCATION "${_weir_root}/lib/libweir.so.@VERSION@"
  IMPORTED_SONAME "libweir.so.@VERSION@"
  INTERFACE_INCLUDE_DIRECTORIES "${_weir_root}/include"
  INTERFACE_COMPILE_FEATURES cxx_std_20)

add_library(Weir::c SHARED IMPORTED)
set_target_properties(Weir::c PROPERTIES
  IMPORTED_LOCATION "${_weir_root}/lib/libweir_c.so"
  IMPORTED_SONAME "libweir_c.so"
  INTERFACE_INCLUDE_DIRECTORIES "${_weir_root}/libtensorflow/include")

# Implementations of MPI differ in their ABI, so the one file that calls it joins the user's target.
add_library(Weir::mpi INTERFACE IMPORTED)
set_target_properties(Weir::mpi PROPERTIES
  INTERFACE_SOURCES "${_weir_root}/share/weir/mpi_transport.cc"
  INTERFACE_LINK_LIBRARIES "Weir::weir;MPI::MPI_CXX")

unset(_weir_root)
