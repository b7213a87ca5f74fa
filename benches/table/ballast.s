# 100 MB of code in 200,000 functions, each with a symbol and unwind information.
    .text
    .macro function
ballast_\@:
    .cfi_startproc
    .skip 512
    .cfi_endproc
    .endm
    .rept 200000
    function
    .endr
    .section .note.GNU-stack, "", %progbits
