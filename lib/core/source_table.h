/* The sources of events that --sources can choose.
 *
 * A row gives a source its word in that option, and its bit TG_SOURCE_NAME in `settings.sources`. The code of
 * a source lies in a folder of lib/runtime, or in mpi/, and asks for its bit before it records. */
#ifndef TG_CORE_SOURCE_TABLE_H
#define TG_CORE_SOURCE_TABLE_H

/* X(NAME, word, ON or OFF by default). Add rows at the end, since control blocks on disk hold the bits. */
#define TG_SOURCE_TABLE(X) \
    X(NVTX, "nvtx", ON) \
    X(MPI, "mpi", ON) \
    X(CUDA, "cuda", ON) \
    X(NCCL, "nccl", ON) \
    X(MEMORY, "memory", OFF) \
    X(OS, "os", ON) \
    X(STACKS, "stacks", ON) \
    X(NCCL_EVENTS, "nccl-events", OFF) \
    X(TORCH, "torch", ON)

#define TG_SOURCE_ROW(name, word, state) TG_ROW_OF_SOURCE_##name,
enum {
    TG_SOURCE_TABLE(TG_SOURCE_ROW) TG_SOURCE_COUNT
};

_Static_assert(TG_SOURCE_COUNT <= 31, "each source is a bit of an enum");

#define TG_SOURCE_BIT(name, word, state) TG_SOURCE_##name = 1 << TG_ROW_OF_SOURCE_##name,
enum tg_source {
    TG_SOURCE_TABLE(TG_SOURCE_BIT)
};

/* These two are lists of words with commas between them. The [1] skips the comma before the first word. */
#define TG_ALL_SOURCES (&TG_SOURCE_TABLE(TG_SOURCE_WORD)[1])
#define TG_DEFAULT_SOURCES (&TG_SOURCE_TABLE(TG_SOURCE_DEFAULT_WORD)[1])

#define TG_SOURCE_WORD(name, word, state) "," word
#define TG_SOURCE_DEFAULT_WORD(name, word, state) TG_SOURCE_WORD_IF_##state(word)
#define TG_SOURCE_WORD_IF_ON(word) "," word
#define TG_SOURCE_WORD_IF_OFF(word)

#endif
