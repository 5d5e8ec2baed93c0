# A user's project, which check.sh builds against the unpacked package.
cmake_minimum_required(VERSION 3.16)
project(WeirUser C CXX)

find_package(Weir 0.1 REQUIRED)
add_compile_options(-Wall -Werror)

# The examples that the package ships.
foreach(example quickstart load_model train user_op)
  add_executable(${example} "${Weir_DIR}/../../../share/doc/weir/examples/${example}.cc")
  target_link_libraries(${example} Weir::weir)
endforeach()

find_package(MPI REQUIRED COMPONENTS CXX)
add_executable(train_mpi "${Weir_DIR}/../../../share/doc/weir/examples/train_mpi.cc")
target_link_libraries(train_mpi Weir::mpi)

add_executable(from_c run_model.c)
target_link_libraries(from_c Weir::c)

find_package(Protobuf REQUIRED)
find_package(absl REQUIRED)
add_executable(neighbours neighbours.cc)
target_link_libraries(neighbours protobuf::libprotobuf absl::flat_hash_map absl::strings Weir::weir)
