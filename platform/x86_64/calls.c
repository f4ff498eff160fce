/* Where x86-64's calls and jumps go. Bytes that only look like one give a senseless address. */
#include "platform/calls.h"

#if defined(__x86_64__)

#include <string.h>

enum { CALL = 0xe8, JUMP = 0xe9, SHORT_JUMP = 0xeb, TWO_BYTE_OPCODE = 0x0f, CONDITIONAL_JUMP = 0x80, BOUNDED = 0xf2 };
enum { INDIRECT = 0xff, CALL_VIA_GOT = 0x15, JUMP_VIA_GOT = 0x25, OPERATION_BITS = 0x38, OPERATION_CALL = 0x10 };

/* For an instruction that ends with a displacement of 32 bits. */
static uintptr_t displaced(const uint8_t *end)
{
    int32_t displacement;
    memcpy(&displacement, end - sizeof displacement, sizeof displacement);
    return (uintptr_t)end + (uintptr_t)displacement;
}

uintptr_t cpu_call_target(uintptr_t return_address)
{
    const uint8_t *end = (const uint8_t *)return_address;
    if (end[-5] == CALL) return displaced(end);
    if (end[-6] == INDIRECT && end[-5] == CALL_VIA_GOT) return os_read_word(displaced(end));
    for (int length = 2; length <= 7; length++)
        if (end[-length] == INDIRECT && (end[1 - length] & OPERATION_BITS) == OPERATION_CALL) return CALL_VIA_POINTER;
    return 0;
}

uintptr_t cpu_jump_target(uintptr_t address, uintptr_t end)
{
    const uint8_t *code = (const uint8_t *)address;
    size_t room = end - address;
    if (room >= 2 && code[0] == SHORT_JUMP) return address + 2 + (uintptr_t)(int8_t)code[1];
    if (room >= 5 && code[0] == JUMP) return displaced(code + 5);
    if (room >= 6 && code[0] == TWO_BYTE_OPCODE && (code[1] & 0xf0) == CONDITIONAL_JUMP) return displaced(code + 6);
    if (room >= 6 && code[0] == INDIRECT && code[1] == JUMP_VIA_GOT) return os_read_word(displaced(code + 6));
    return 0;
}

uintptr_t cpu_stub_target(uintptr_t address, uintptr_t end)
{
    static const uint8_t landing_pad[] = {0xf3, 0x0f, 0x1e, 0xfa};
    if (end - address > sizeof landing_pad && !memcmp((void *)address, landing_pad, sizeof landing_pad))
        address += sizeof landing_pad;
    if (*(const uint8_t *)address == BOUNDED) address++;
    return *(const uint8_t *)address == INDIRECT ? cpu_jump_target(address, end) : 0;
}

#endif
