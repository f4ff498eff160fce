#include <string.h>
#include <zlib.h>

#include "jobs.h"

void zlib_job(unsigned seed, FILE *out)
{
    enum { SIZE = 48 * 1024 };
    unsigned char text[SIZE], packed[SIZE], unpacked[SIZE];
    uLongf packed_size = SIZE, unpacked_size = SIZE;
    make_text(seed, text, SIZE);
    REQUIRE(compress(packed, &packed_size, text, SIZE) == Z_OK);
    REQUIRE(uncompress(unpacked, &unpacked_size, packed, packed_size) == Z_OK);
    REQUIRE(unpacked_size == SIZE && memcmp(text, unpacked, SIZE) == 0);
    fwrite(packed, 1, packed_size, out);
}
