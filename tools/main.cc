#include <iostream>

#include "weir/tools/cli.h"

int main(int argc, char** argv) {
  return weir::cli::Main({argv + 1, argv + argc}, std::cout, std::cerr);
}
