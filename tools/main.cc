#include <iostream>

#include "weir/core/os/interrupts.h"
#include "weir/tools/cli.h"

int main(int argc, char** argv) {
  weir::FinishWritesOnInterrupt();
  return weir::cli::Main({argv + 1, argv + argc}, std::cout, std::cerr);
}
