#include <linux/membarrier.h>

#include "platform/linux/syscall.h"

bool os_fence_is_symmetric;
_Atomic uint64_t os_heavy_fences __attribute__((aligned(64))); /* away from the flag, which every core reads */

/* At load time: a lock may be used before the runtime starts, and registering takes milliseconds once the process
 * has threads. The priority puts it ahead of the program's own constructors. */
__attribute__((constructor(101))) static void register_for_membarrier(void)
{
    os_fence_is_symmetric = SYSCALL(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0;
}

void os_fence_heavy(void)
{
    os_heavy_fences++;
    atomic_thread_fence(memory_order_seq_cst);
    while (!os_fence_is_symmetric && SYSCALL(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0) {
        /* Either this is a constructor that ran first, or a seccomp filter has come since. Then threads that passed
         * a light fence before the change need a moment for their stores to land. */
        register_for_membarrier();
        struct timespec moment = to_timespec(1000000);
        SYSCALL(SYS_nanosleep, &moment, NULL);
    }
}
