"""Holds our wrappers, and our declarations of the ABIs, to each MPI's own mpi.h."""

import re

from harness import BUILD, ROOT, build_setting
from mpis import on

LIBRARY = BUILD / "lib/libtracegather.so"

# These calls wait for no other rank, and move no data. Any other call needs a wrapper.
NEVER_BLOCK = re.compile(
    r"""MPIX?_(
    # Whole families of local objects, and conversions.
    (T|Type|Info|Group|Op|Errhandler|Keyval|Attr|Status|Abi|Aint|Query|GPU)_.*
    | (Add_error|Remove_error|Delete_error|Error)_.*
    | .*_(c2f|f2c|toint|fromint) | (Un)?[Pp]ack(_external)?(_size)?
    # Attributes, names and error handlers.
    | (Comm|Win|File|Session)_(call|create|get|set)_errhandler(_x)?
    | (Comm|Win)_((create|free)_keyval | (get|set|delete)_attr | (get|set)_name)
    # Questions that the process answers itself.
    | Get_(address|count|elements(_x)?|hw_resource_info|library_version|processor_name|version) | Address
    | Comm_(compare|group|rank|size|remote_.*|test_.*|get_(info|parent|stream))
    | Comm_(get_failed|is_revoked|(failure_)?(get_)?ack.*)
    | Cart_(coords|get|map|rank|shift) | Cartdim_get | Dims_create | Topo_test
    | Graph_(get|map|neighbors.*) | Graphdims_get | Dist_graph_neighbors.*
    | File_(get_(amode|atomicity|byte_offset|group|info|position|size|type_extent|view)|seek)
    | Register_datarep
    | Session_(get_.*|set_info) | Win_(get_(group|info)|shared_query|attach|detach)
    | Initialized | Finalized | Is_thread_main | Test_cancelled | Request_is_complete | Wtick | Wtime
    # Local actions.
    | (Alloc|Free)_mem | (Open|Close)_port | Buffer_attach | (Comm|Session)_attach_buffer
    | Reduce_local | Pcontrol | Abort | Comm_revoke
    | Stream_(create|free|progress) | (Start|Stop)_progress_thread | Async_.* | .*_enqueue
    # These return a request at once. The wait for it has no operation, and so is unseen.
    | Grequest_.* | Buffer_iflush | (Comm|Session)_iflush_buffer | Comm_iagree | Stream_i(send|recv)
    )(_c)?""",
    re.VERBOSE,
)


def declared(job, mpi):
    """Returns the number of parameters of each function that has a profiling name in the headers."""
    headers = "#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n"
    text = job.execute([mpi.compiler, "-E", "-P", "-x", "c", "-"], stdin=headers).stdout
    found = re.findall(r"\bP(MPIX?_\w+)\s*\(([^()]*)\)", text)
    assert len(found) > 400
    return {name: 0 if words.strip() == "void" else words.count(",") + 1 for name, words in found}


def wrapped(job):
    return set(re.findall(r" row_of_(MPIX?_\w+)$", job.execute(["nm", LIBRARY]).stdout, re.MULTILINE))


def test_every_call_that_can_block_is_recorded_or_unseen(job, mpi):
    ours = wrapped(job)
    lacking = [
        name
        for name in declared(job, mpi)
        if not NEVER_BLOCK.fullmatch(name) and not {name, name.replace("MPIX_", "MPI_")} & ours
    ]
    assert lacking == []
    assert {name for name in ours if NEVER_BLOCK.fullmatch(name)} == {"MPI_Comm_c2f", "MPI_Initialized"}


def test_calls_are_passed_on_with_all_their_arguments(job, mpi):
    theirs = declared(job, mpi)
    exported = dict(re.findall(r"X\((MPI\w+), (\d+)\)", (ROOT / "mpi/front/exported.h").read_text()))
    unseen = dict(re.findall(r"UNSEEN\w*\((MPI\w+),.* (\d+)\)", (ROOT / "mpi/wrap_unseen.c").read_text()))
    assert {
        name: count
        for name, count in (exported | unseen).items()
        if theirs.get(name, int(count)) != int(count)
    } == {}
    # A weak reference to a function that MPI lacks must stay null. MPICH's conversions are macros.
    assert set(exported) - set(theirs) <= {"MPI_Comm_c2f"}


def flags(mpi):
    return ["-D_GNU_SOURCE", f"-DTG_FOR_{mpi.abi}", f"-I{ROOT / 'lib'}", f"-I{ROOT / 'mpi'}"]


def test_wrappers_have_the_parameters_of_the_real_functions(job, mpi):
    sources = [
        path for path in (ROOT / "mpi").glob("*.c") if path.stem not in ("proxy", "team_link", "wrap_unseen")
    ]
    # Headers differ in which pointers are const, and that changes nothing in a call.
    check = [
        mpi.compiler,
        "-fsyntax-only",
        "-w",
        "-Dconst=",
        "-DTG_CHECK_PROTOTYPES",
        "-include",
        "mpi.h",
        *flags(mpi),
    ]
    job.execute([*check, *sources])
    counted = [path for path in sources if re.search(r"tg_count|collectives\.h", path.read_text())]
    job.execute([*check, "-DTG_LARGE_COUNTS", *counted])


@on("mpich", "mpich_5", "standard_abi")
def test_our_declarations_of_the_abi_are_the_real_ones(job, mpi):
    ours = (ROOT / "mpi/abi/mpich.h").read_text()
    constants = re.findall(r"(?:#define |    )(MPI_[A-Z_]+) [(=]", ours)
    types = [*set(re.findall(r"\b(MPI_[A-Z][a-z]+)[,;]", ours)), "MPI_Status"]
    assert (len(constants), len(types)) == (28, 16)
    values = [f"(long){name}" for name in constants] + [f"sizeof({name})" for name in types]
    values += [f"offsetof(MPI_Status, MPI_{name})" for name in ("SOURCE", "TAG", "ERROR")]
    lines = "".join(f'printf("{value} %ld\\n", (long){value});' for value in values)
    program = f'#include <stddef.h>\n#include <stdio.h>\n#include "abi/abi.h"\nint main(void) {{ {lines} }}'

    def output(*command):
        job.execute([*command, *flags(mpi), "-o", "../values", "-x", "c", "-"], stdin=program)
        return job.execute(["../values"]).stdout

    assert output(build_setting("CMAKE_C_COMPILER")) == output(mpi.compiler, "-include", "mpi.h")
