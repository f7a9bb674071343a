// Inputs are TileRequests in wire form.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>

#include "core/base/bytes.h"
#include "tests/fuzz/checks.h"
#include "tests/fuzz/mutator.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 16 == 0) return LLVMFuzzerMutate(data, size, max_size);
  tilesmith::v1::TileRequest request;
  if (!request.ParseFromArray(data, static_cast<int>(size)) || !request.has_kernel() ||
      random() % 32 == 0) {
    const auto& seeds = tilesmith::test::SeedRequests();
    request = seeds[random() % seeds.size()];
  }
  tilesmith::test::Mutate(request, seed);
  const std::string bytes = tilesmith::SerializeSorted(request);
  return bytes.size() > max_size ? size : bytes.copy(reinterpret_cast<char*>(data), max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view encoded(reinterpret_cast<const char*>(data), size);
  std::string fault = tilesmith::test::CheckTile(encoded);
  if (fault.empty()) fault = tilesmith::test::CheckModel(encoded);
  if (fault.empty()) return 0;
  tilesmith::v1::TileRequest request;
  tilesmith::Decode(encoded, request).IgnoreError();
  std::cout << fault << "\nrequests { " << request.ShortDebugString() << " }\n" << std::flush;
  std::abort();
}
