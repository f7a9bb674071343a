// The files in tests/data/released were written for release 0.1.0, and are never edited. Each
// request is there as JSON, as textproto, and in the wire form that 0.1.0 gave it.
#include <filesystem>
#include <string>

#include "client/cli/request_file.h"
#include "core/base/bytes.h"
#include "core/engine/engine.h"
#include "gtest/gtest.h"
#include "tests/support/data.h"

namespace tilesmith {
namespace {

TEST(ReleasedRequests, OpenWholeAndAreAnswered) {
  const Engine engine;
  for (const std::string name : {"graph", "matmul", "pack_v2", "space"}) {
    const std::string stem = test::SourcePath("tests/data/released/" + name);
    const std::string wire_form = test::ReadFile(stem + ".binpb");
    for (const char* extension : {".json", ".txtpb"}) {
      v1::TileRequest request;
      ASSERT_EQ(cli::ReadRequest(stem + extension, request), absl::OkStatus());
      EXPECT_EQ(SerializeSorted(request), wire_form) << name << extension;
    }
    EXPECT_EQ(engine.Serve(Method::kTile, wire_form).status(), absl::OkStatus()) << name;
  }
}

}  // namespace
}  // namespace tilesmith
