#include "agent/stacks/native/owners.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "core/array.h"

enum match {
    NAME, /* The name is the word, perhaps with a version, a hash or a variant: libc.so.6, libgomp-a34b.so. */
    PREFIX, /* The name starts with the word. */
    FOLDER, /* The word is a part of the path. */
};

/* Spaces part the words. The first row that fits counts. */
struct row {
    enum tg_owner owner;
    enum match match;
    const char *words;
};

static const struct row modules[] = {
    {TG_TRACER_CODE, NAME, "libtracegather"},
    {TG_MPI_CODE, NAME,
     "libmpi libmpich libmpifort libmpichfort libmpicxx libmpichcxx libmpigf libmpl libopa libompi "
     "libopen-pal "
     "libopen-rte libprrte libmca libpmi libpmix libpals libucp libuct libucs libucm libucc libhcoll "
     "libsharp "
     "libfabric libpsm libpsmx libibverbs librdmacm libmlx libefa libcxi libxpmem libhwloc libevent"},
    {TG_MPI_CODE, PREFIX, "mca_"},
    {TG_MPI_CODE, FOLDER, "/mpi4py/ /libfabric/prov/"},
    {TG_OPENMP_CODE, NAME, "libgomp libomp libiomp libnvomp libcraymp"},
    {TG_INTERPRETER_CODE, NAME, "python libpython platform-python"},
    {TG_INTERPRETER_CODE, FOLDER, "/lib-dynload/"},
    {TG_LIBRARY_CODE, FOLDER, "/site-packages/ /dist-packages/ /gconv/"},
    /* These are the system's libraries, and those of the compilers. */
    {TG_LIBRARY_CODE, PREFIX, "[ ld-linux ld-musl ld-2. libnss_ libclang_rt libflang libFortran"},
    {TG_LIBRARY_CODE, NAME,
     "libc libm libmvec libdl librt libpthread libutil libresolv libnuma libaio liburing libffi libgcc "
     "libatomic "
     "libstdc++ libc++ libc++abi libunwind libgfortran libquadmath libifcore libifcoremt libifport libimf "
     "libsvml "
     "libintlc libirc libnvf libnvc libasan libtsan libubsan libtbb libtbbmalloc libjemalloc libtcmalloc"},
    /* These compute, compress and store. */
    {TG_LIBRARY_CODE, PREFIX, "libopenblas libfftw libscalapack libhdf5 libnetcdf libboost_"},
    {TG_LIBRARY_CODE, NAME,
     "libblas libcblas liblapack liblapacke libflexiblas libblis libflame libatlas libsatlas libtatlas "
     "libmkl "
     "libsci libarmpl libessl libgsl libgslcblas libdnnl libpnetcdf libz libbz libsz libaec liblzma liblz "
     "libzstd "
     "libssl libcrypto libjpeg libpng"},
    /* These drive GPUs. */
    {TG_LIBRARY_CODE, PREFIX,
     "libcublas libcudnn libcufft libcusparse libcusolver libnvidia- libnvrtc libnvJitLink libnvToolsExt "
     "libamdhip libhsa- librocblas"},
    {TG_LIBRARY_CODE, NAME, "libcuda libcudart libcupti libcurand libcufile libnccl librccl libtorch libc10"},
};

static const struct row functions[] = {
    {TG_LIBRARY_CODE, PREFIX, "std:: __gnu_cxx:: __cxxabiv1:: __cxa_ __libc_ _gfortran_ _GLOBAL__sub_"},
    {TG_OPENMP_CODE, PREFIX, "GOMP_ gomp_ __kmp"},
};

static const struct row source_files[] = {
    {TG_LIBRARY_CODE, FOLDER,
     "/usr/include/ /include/c++/ /lib/gcc/ /lib/clang/ /site-packages/ /dist-packages/"},
};

/* A few of the short names are common words, so "libm_solver.so" and "python_driver" must not fit. */
static bool ends_name(const char *rest, const char *word, size_t length)
{
    if (*rest == '_')
        return length > strlen("libc") && strncmp(word, "lib", 3) == 0;
    return !isalpha((unsigned char)*rest);
}

static bool fits(enum match match, const char *word, size_t length, const char *path, const char *name)
{
    if (match == FOLDER)
        return memmem(path, strlen(path), word, length) != NULL;
    return strncmp(name, word, length) == 0 && (match == PREFIX || ends_name(name + length, word, length));
}

static enum tg_owner look_up(const struct row *rows, size_t count, const char *path, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        for (const char *word = rows[i].words; *word; word += strspn(word, " ")) {
            size_t length = strcspn(word, " ");
            if (fits(rows[i].match, word, length, path, name))
                return rows[i].owner;
            word += length;
        }
    }
    return TG_OWN_CODE;
}

enum tg_owner tg_owner_of_path(const char *module)
{
    const char *slash = strrchr(module, '/');
    return look_up(modules, TG_COUNT(modules), module, slash ? slash + 1 : module);
}

enum tg_owner tg_owner_of_function(const char *function, const char *source_file)
{
    if (strcmp(function, "_start") == 0)
        return TG_LIBRARY_CODE;
    enum tg_owner owner = look_up(functions, TG_COUNT(functions), "", function);
    return owner != TG_OWN_CODE ? owner : look_up(source_files, TG_COUNT(source_files), source_file, "");
}
