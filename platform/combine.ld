/* For the step that makes one object of the library. It keeps all the code together, between two symbols. */
SECTIONS
{
    .text : {
        HIDDEN(cede_code_begin = .);
        *(.text .text.*)
        HIDDEN(cede_code_end = .);
    }
}
