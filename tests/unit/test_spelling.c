/* Checks how symbols are spelled, and whose code a module or a function is. */
#include "agent/stacks/native/owners.h"
#include "agent/stacks/native/spelling.h"
#include "support.h"

static void symbols_are_spelled_as_people_write_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"},
        {"_ZN9LAMMPS_NS12PairLJCutOMP7computeEii._omp_fn.0", "LAMMPS_NS::PairLJCutOMP::compute"},
        {"_ZN4Pair4evalILi1ELi0EEEvii.isra.0.cold", "Pair::eval<1, 0>"},
        {"_ZN12_GLOBAL__N_15relaxEv", "relax"},
        {"_ZNK4Grid4nameB5cxx11Ev", "Grid::name"},
        {"_ZN4GridD2Ev", "Grid::~Grid"},
        {"_ZNK4GridclEi", "Grid::operator()"},
        {"_ZN4GridixEi", "Grid::operator[]"},
        {"_ZNK4GridcvbEv", "Grid::operator bool"},
        {"_ZltIiEbRK4GridT_", "operator<<int>"},
        {"_ZN4GridrsEi", "Grid::operator>>"},
        {"_Znam", "operator new[]"},
        {"_ZN9operators5applyEv", "operators::apply"},
        {"_ZZNK4Grid5relaxEiENKUliE_clEi", "Grid::relax::{lambda}::operator()"},
        {"_ZThn16_N4Grid5relaxEv", "Grid::relax"},
        {"_Z3addIiEDTplfp_fp_ET_", "add<int>"},
        {"_Z4makeIiESt6vectorIT_SaIS1_EEv", "make<int>"},
        {"_ZNSt6vectorISt4pairIidESaIS1_EE5clearEv", "std::vector<...>::clear"},
        {"_Znonsense", "_Znonsense"},
        {"solve_", "solve"},
        {"solve_._omp_fn.1", "solve"},
        {"__grid_MOD_relax.constprop.0", "grid::relax"},
        {"__grid.parts_MOD_relax", "grid::relax"},
        {"grid_mp_relax_", "grid::relax"},
        {"heat_IP_inner_", "heat::inner"},
        {"_QMgridPrelax", "grid::relax"},
        {"_QMgridFrelaxPinner..omp_par", "grid::relax::inner"},
        {"_QPsolve", "solve"},
        {"_QQmain", TG_FORTRAN_MAIN},
        {"MAIN__._omp_fn.0", TG_FORTRAN_MAIN},
        {"relax.part.0", "relax"},
        {"relax.omp_outlined_debug__", "relax"},
        {".omp_outlined..3", TG_OUTLINED_REGION},
        {"__GI___lll_lock_wait", "__lll_lock_wait"},
        {"pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"},
        {"", ""},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++)
        assert_string_equal(tg_spell_symbol(cases[i][0], true).text, cases[i][1]);
    assert_string_equal(tg_spell_symbol("solve_", false).text, "solve_");
}

static void modules_have_owners(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        enum tg_owner owner;
    } cases[] = {
        {"/usr/lib/x86_64-linux-gnu/liblammps.so.0", TG_OWN_CODE},
        {"/usr/lib/x86_64-linux-gnu/libgromacs_mpi.so.7", TG_OWN_CODE},
        {"/home/a/libmesh.so", TG_OWN_CODE},
        {"/home/a/libm_solver.so", TG_OWN_CODE},
        {"/home/a/libmpitools.so", TG_OWN_CODE},
        {"/home/a/python_driver", TG_OWN_CODE},
        {"/home/a/openmpi/ring", TG_OWN_CODE},
        {"/lib/libc.so.6", TG_LIBRARY_CODE},
        {"/lib/libm-2.28.so", TG_LIBRARY_CODE},
        {"/lib/ld-linux-aarch64.so.1", TG_LIBRARY_CODE},
        {"/lib/libgcc_s.so.1", TG_LIBRARY_CODE},
        {"/lib/libopenblasp-r0.3.21.so", TG_LIBRARY_CODE},
        {"/opt/libmkl_avx2.so.2", TG_LIBRARY_CODE},
        {"/lib/libhdf5_openmpi.so.103", TG_LIBRARY_CODE},
        {"[vdso]", TG_LIBRARY_CODE},
        {"/v/site-packages/numpy/_core/_multiarray_umath.so", TG_LIBRARY_CODE},
        {"/lib/libmpi.so.40.30.4", TG_MPI_CODE},
        {"/lib/libmpi_usempif08.so.40", TG_MPI_CODE},
        {"/lib/openmpi3/mca_btl_vader.so", TG_MPI_CODE},
        {"/lib/ucx/libuct_ib.so.0", TG_MPI_CODE},
        {"/v/site-packages/mpi4py/MPI.cpython-311.so", TG_MPI_CODE},
        {"/v/site-packages/torch/lib/libgomp-a34b3233.so.1", TG_OPENMP_CODE},
        {"/opt/libiomp5.so", TG_OPENMP_CODE},
        {"/usr/bin/python3.11", TG_INTERPRETER_CODE},
        {"/opt/lib/libpython3.13t.so.1.0", TG_INTERPRETER_CODE},
        {"/usr/lib/python3.11/lib-dynload/_json.so", TG_INTERPRETER_CODE},
        {"/v/site-packages/tracegather/lib/libtracegather.so.0", TG_TRACER_CODE},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++)
        if (tg_owner_of_path(cases[i].path) != cases[i].owner)
            fail_msg("%s has the owner %d", cases[i].path, tg_owner_of_path(cases[i].path));
}

static void functions_in_the_programs_modules_have_owners(void **state)
{
    (void)state;
    assert_int_equal(tg_owner_of_function("std::sort<...>", ""), TG_LIBRARY_CODE);
    assert_int_equal(tg_owner_of_function("memset", "/usr/include/bits/string_fortified.h"), TG_LIBRARY_CODE);
    assert_int_equal(tg_owner_of_function("_mm_add_ps", "/opt/lib/gcc/x/13/include/xmmintrin.h"),
                     TG_LIBRARY_CODE);
    assert_int_equal(tg_owner_of_function("_start", ""), TG_LIBRARY_CODE);
    assert_int_equal(tg_owner_of_function("_start_step", "/home/a/include/step.h"), TG_OWN_CODE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(symbols_are_spelled_as_people_write_them),
        cmocka_unit_test(modules_have_owners),
        cmocka_unit_test(functions_in_the_programs_modules_have_owners),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
