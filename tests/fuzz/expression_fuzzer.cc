#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/checks.h"
#include "tilesmith/v1/kernel.pb.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // Expressions arrive in proto3 strings, which are always UTF-8.
  tilesmith::v1::SizedName sent;
  sent.set_bytes(std::string(data, data + size));
  tilesmith::v1::SizedName received;
  if (!received.ParseFromString(sent.SerializeAsString())) return -1;

  const std::string fault = tilesmith::test::CheckExpression(received.bytes());
  if (fault.empty()) return 0;
  std::cout << fault << "\n" << received.bytes() << "\n" << std::flush;
  std::abort();
}
