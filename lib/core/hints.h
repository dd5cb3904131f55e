/* Hints to the compiler, for the hot path. */
#ifndef TG_CORE_HINTS_H
#define TG_CORE_HINTS_H

/* An initial-exec variable takes one instruction to reach. Ours are small enough for a library that is opened
 * late. */
#define TG_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* This marks functions that take structs, where passing those in memory would cost more than the work. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(__OPTIMIZE_SIZE__)
#define TG_INLINE static inline
#else
#define TG_INLINE __attribute__((always_inline)) static inline
#endif

#define TG_LIKELY(condition) __builtin_expect(!!(condition), 1)

#endif
