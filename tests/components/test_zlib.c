#include "tests/components/compare.h"

TEST(compression_gives_the_serial_bytes, .also_movable = true, .env = SHORT_SLICE)
{
    expect_serial_bytes(zlib_job);
}
