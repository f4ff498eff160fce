#include "tests/embedding/embedding.h"

int main(void)
{
    run_checks();
    return 0;
}
