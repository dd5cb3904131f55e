/* Passes a call's arguments on without knowing their types. Every argument of the functions that we wrap is
 * an integer or a pointer, and so takes one word in a register or on the stack. */
#ifndef TG_MPI_FRONT_WORDS_H
#define TG_MPI_FRONT_WORDS_H

#include <stdint.h>

/* TG_WORDS_3(uintptr_t) is three parameters, and TG_WORDS_3() the three arguments. */
#define TG_WORDS_0(type) TG_NO_WORDS_##type
#define TG_NO_WORDS_uintptr_t void
#define TG_NO_WORDS_
#define TG_WORDS_1(type) type a1
#define TG_WORDS_2(type) TG_WORDS_1(type), type a2
#define TG_WORDS_3(type) TG_WORDS_2(type), type a3
#define TG_WORDS_4(type) TG_WORDS_3(type), type a4
#define TG_WORDS_5(type) TG_WORDS_4(type), type a5
#define TG_WORDS_6(type) TG_WORDS_5(type), type a6
#define TG_WORDS_7(type) TG_WORDS_6(type), type a7
#define TG_WORDS_8(type) TG_WORDS_7(type), type a8
#define TG_WORDS_9(type) TG_WORDS_8(type), type a9
#define TG_WORDS_10(type) TG_WORDS_9(type), type a10
#define TG_WORDS_11(type) TG_WORDS_10(type), type a11
#define TG_WORDS_12(type) TG_WORDS_11(type), type a12
#define TG_WORDS_13(type) TG_WORDS_12(type), type a13

#endif
