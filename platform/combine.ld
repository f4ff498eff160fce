/* For the step that makes one object of the library. Its code, and its zeroed data, each lie between two symbols. */
SECTIONS
{
    .text : {
        HIDDEN(cede_code_begin = .);
        *(.text .text.*)
        HIDDEN(cede_code_end = .);
    }
    .bss 0 : {
        HIDDEN(cede_bss_begin = .);
        *(.bss .bss.*)
        HIDDEN(cede_bss_end = .);
    }
}
