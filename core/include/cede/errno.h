/* The flags of cede.pc and of the CMake targets put this file ahead of the C library's, so that errno is right after a
 * wait in files that do not include cede.h too. See cede_errno_location there. */
#pragma GCC system_header

#include_next <errno.h>

#if !defined(CEDE_KEEP_ERRNO) && !defined(__ASSEMBLER__)
#ifdef __cplusplus
extern "C"
#endif
    __attribute__((__visibility__("default"))) int *
    cede_errno_location(void);

#undef errno
#define errno (*cede_errno_location())
#endif
