// Programs too large to run with data.
#include "gmock/gmock.h"
#include "tests/core/replay/assemble.h"

namespace tilesmith::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// 2^32 elements, in 2^16 tiles that are 2048 rows high and 32 wide.
constexpr const char* kHugeCopy = R"(
  platform { soc: '910B2' }
  kernel { graph { inputs { name: 'x' dtype: 'int16' shape: [65536, 65536] } outputs: 'x' } }
  ---
  definitions { name: 'pitch' value: '65536' }
  tensors { name: 'x' role: ROLE_INPUT position: 0 dtype: 'int16' elements: '65536 * 65536' }
  tensors { name: 'z' role: ROLE_OUTPUT position: 0 dtype: 'int16' elements: '65536 * 65536' }
  buffers { name: 'in' position: POSITION_VECIN bytes: '131072' copies: '1' }
  tiles { name: 'a' dtype: 'int16' buffer: 'in' bytes: '131072' }
  stages { steps { loop { index: 'i' begin: '0' end: '2048'
    steps { define { name: 'at' value: 'core * 2048 * 65536 + i * 32' } }
    steps { load { tensor: 'x' tensor_offset: 'at' tensor_pitch: 'pitch' tile: 'a' tile_pitch: '32'
                   rows: '2048' row_elements: '32' } }
    pass(MTE2 MTE3)
    steps { store { tensor: 'z' tensor_offset: 'at' tensor_pitch: 'pitch' tile: 'a' tile_pitch: '32'
                    rows: '2048' row_elements: '32' } }
    pass(MTE3 MTE2) } } })";

TEST(RangeReplay, FindsOneMisplacedTileAmongBillionsOfElements) {
  EXPECT_THAT(Assemble(kHugeCopy, 32).Verdict(), StartsWith("by ranges: too large to run"));
  ExpectFaults(
      kHugeCopy, 32,
      {{{{"i * 32'", "i * 32 + (core == 31 && i == 9)'"}}, "byte 8321499712 .* is never written"},
       {{{"i * 32'", "i * 32 - (core == 31 && i == 9)'"}},
        "byte 8321499710 .* twice, by cores 31 and 31"},
       {{{"'core * 2048 * 65536 + i * 32'", "'(core * 2048 * 65536 + i * 32) % 2147483648'"}},
        "byte 0 .* twice, by cores 0 and 16"},
       {{{"tile_pitch: '32'", "tile_pitch: '16'"},
         {"'2048' row_elements: '32'", "'4096' row_elements: '16'"}},
        "at most 4095 rows"},
       {{{"value: '65536'", "value: '2147483680'"}, {"rows: '2048'", "rows: '2'"}},
        "too long for DataCopyPad"},
       {{{"value: '65536'", "value: '1048608'"}, {"rows: '2048'", "whole_blocks: true rows: '2'"}},
        "at most 65535 blocks"}});
}

TEST(RangeReplay, SaysWhatItSampledAndStillChecksTheLastTile) {
  constexpr replay::Effort kLittle = {.operations = 20'000};
  EXPECT_THAT(Assemble(kHugeCopy, 32).Verdict(kLittle),
              AllOf(StartsWith("by ranges: too long"), HasSubstr("256 transfers"),
                    HasSubstr("coverage and values were not checked")));
  ExpectFaults(kHugeCopy, 32, {{{{"end: '2048'", "end: '2049'"}}, "core 31, i = 2048: .* leave"}},
               kLittle);
}

}  // namespace
}  // namespace tilesmith::test
