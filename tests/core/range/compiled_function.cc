#include "tests/core/range/compiled_function.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/support/data.h"

namespace tilesmith::test {
namespace {

// Reads a count and that many shapes. With an argument, it prints a time instead of the launches.
constexpr const char* kDriver = R"(#include "kernel_tiling.h"
#include "kernel_tiling.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
static int64_t shapes[1 << 16][DIMS + 1];
int main(int argc, char** argv) {
  /* Through this pointer, no part of a call can be left out. */
  int (*volatile tile)(const int64_t*, kernel_launch*) = kernel_tile;
  kernel_launch launch;
  int count = 0, i, j;
  (void)argv;
  if (scanf("%d", &count) != 1 || count > 1 << 16) return 1;
  for (i = 0; i < count; ++i) {
    for (j = 0; j < DIMS; ++j) {
      if (scanf("%" SCNd64, &shapes[i][j]) != 1) return 1;
    }
  }
  if (argc > 1) {
    int rounds = 0;
    const clock_t start = clock();
    for (; clock() - start < CLOCKS_PER_SEC / 50; ++rounds) {
      for (i = 0; i < count; ++i) tile(shapes[i], &launch);
    }
    printf("%f\n", 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / rounds / count);
    return 0;
  }
  for (i = 0; i < count; ++i) {
    int status;
    memset(&launch, 0x5A, sizeof launch);
    status = tile(shapes[i], &launch);
    printf("%d %" PRId64 " %" PRId64 " %" PRId64 " x", status, launch.tiling_key, launch.block_dim,
           launch.workspace_bytes);
    for (j = 0; status == 0 && j < launch.tiling_data_bytes; ++j) {
      printf("%02x", launch.tiling_data[j]);
    }
    printf("\n");
  }
  return 0;
}
)";

void RunIn(const std::filesystem::path& folder, const std::string& command) {
  const std::string line = absl::StrCat("cd '", folder.string(), "' && ", command, " 2>errors");
  if (std::system(line.c_str()) == 0) return;
  throw std::runtime_error(absl::StrCat(command, " failed:\n", ReadFile(folder / "errors")));
}

}  // namespace

CompiledFunction::CompiledFunction(const std::string& header, size_t dims, Build build) {
  std::string folder = std::filesystem::temp_directory_path() / "tilesmith-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot create " + folder);
  folder_ = folder;
  std::ofstream(folder_ / "kernel_tiling.h") << header;
  std::ofstream(folder_ / "driver.c") << kDriver;
  const std::string compiler = absl::StrCat(
      "'" TILESMITH_CXX "' -Wall -Wextra -Wconversion -Wshadow -Werror -pedantic -DDIMS=", dims);
  RunIn(folder_, compiler + " -x c++ -std=c++11 -fsyntax-only driver.c");
  RunIn(folder_, absl::StrCat(compiler, " -x c -std=c99 driver.c -o driver ",
                              build == Build::kSanitized
                                  ? "-fsanitize=undefined -fsanitize-undefined-trap-on-error"
                                  : "-O2"));
}

CompiledFunction::~CompiledFunction() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string CompiledFunction::Execute(const Shapes& shapes, const char* mode) const {
  {
    std::ofstream input(folder_ / "input");
    input << shapes.size() << "\n";
    for (const auto& shape : shapes) input << absl::StrJoin(shape, " ") << "\n";
  }
  RunIn(folder_, absl::StrCat("./driver ", mode, " <input >output"));
  return ReadFile(folder_ / "output");
}

std::vector<Launch> CompiledFunction::Run(const Shapes& shapes) const {
  std::istringstream output(Execute(shapes, ""));
  std::vector<Launch> launches(shapes.size());
  for (Launch& launch : launches) {
    std::string hex;
    output >> launch.status >> launch.tiling_key >> launch.block_dim >> launch.workspace_bytes >>
        hex;
    launch.tiling_data = absl::HexStringToBytes(hex.substr(1));
  }
  return launches;
}

double CompiledFunction::Nanoseconds(const Shapes& shapes) const {
  return std::stod(Execute(shapes, "time"));
}

}  // namespace tilesmith::test
