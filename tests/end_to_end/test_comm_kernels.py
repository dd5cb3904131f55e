"""Communication that names no group, no peer or no step: the table of kernels, and the pairing by time."""

import json
import random
from collections import Counter

import pytest
from harness import script
from importing import clocks, matches_of, matching, moved, run_import, save, stored
from profiles import collective, host, kernel, launch, load

CUSTOM = "void vllm::cross_device_reduce_1stage<__nv_bfloat16, 4>(vllm::RankData*, vllm::RankSignals)"
NAMES = {
    CUSTOM: "all_reduce",
    "_ZN6sglang26cross_device_reduce_2stageI6__halfLi8EEEvPNS_8RankDataE": "all_reduce",
    "void aiter::reduce_scatter_cross_device_store<half, 8>(aiter::RankData*)": "reduce_scatter",
    "void quickreduce::allreduce_prototype_twoshot<half>(half const*)": "all_reduce",
    "void (anonymous namespace)::all_reduce_one_shot_push_kernel<__half, 4u, true>(int)": "all_reduce",
    "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<float, 16, 2>(float**)": "all_reduce",
    "_ZN12_GLOBAL__N_126multimem_all_gather_kernelILi16EEEvPc": "all_gather",
    "c10d::symmetric_memory::barrier_kernel(unsigned int**, int)": "barrier",
    "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_twoshot_sync<1>(int)": "all_reduce",
    "void tensorrt_llm::kernels::oneShotAllReduceKernel<float, 8>(int)": "all_reduce",
    "void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(int)": "all_to_all",
    "void deep_ep::internode_ll::dispatch<true, false, 6144>(void*)": "all_to_all",
    "void deep_ep::intranode::cached_notify_combine<8>(void**)": "barrier",
    "void fcollect_on_stream_kernel<float>(int)": "all_gather",
    "void mscclpp::collective::allreduceNvls<float>(int)": "all_reduce",
    "mscclKernel_Sum_half_Simple(ncclDevComm*)": "neighbor_exchange",
    "rcclGenericKernel(ncclDevComm*)": "neighbor_exchange",
    "triton_poi_fused_all_reduce_0": None,
    "void at::native::reduce_kernel<512, 1>(int)": None,
    "void vllm::rms_norm_kernel<vllm::cross_device_reduce_traits>(int)": None,
    "void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)": None,
    "void deep_ep::elastic::dispatch_copy_epilogue_impl<1>(void*)": None,
    "void flashinfer::trtllm_allreduce::lamport_initialize_kernel<float>(float*)": None,
    "mscclpp::collective::fp8NvlsSupportProbeKernel(int*)": None,
    "barrier_kernel(int*)": None,
}


def comm_microseconds(job, options=""):
    ranks = json.loads(job.tool(f"summary trace.h5 --json {options}").stdout)["ranks"]
    return [rank["gpu"]["comm_ns"] // 1000 for rank in ranks]


def members(job):
    """How many endpoints of each rank have which members."""
    return Counter((e.rank, e.args["members"]) for e in job.chrome().events if "members" in e.args)


def in_groups(groups, name=CUSTOM, rounds=24, noise=20, seed=1, work=lambda rank, number: 500, lag=None):
    """Each rank's events in a job whose groups compute and then meet, in steps of four rounds that all groups
    begin together. `lag` gives how much later than the others a rank's kernel ends."""
    chance = random.Random(seed)
    ranks = [[] for _ in range(sum(map(len, groups)))]
    free = [0] * len(groups)
    for number in range(rounds):
        free = [max(free) + 100] * len(groups) if number % 4 == 0 else free
        for index, group in enumerate(groups):
            lengths = {rank: work(rank, number) + chance.randint(0, noise) for rank in group}
            end = free[index] + max(lengths.values()) + 200
            for rank, length in lengths.items():
                start, own_end = free[index] + length, end + (lag(rank, chance) if lag else 0)
                ranks[rank] += [
                    launch(2 * number + 1, free[index] - 9),
                    launch(2 * number + 2, free[index] - 6),
                    kernel("gemm", 2 * number + 1, free[index], length),
                    kernel(name, 2 * number + 2, start, own_end - start),
                ]
            free[index] = end + (40 if lag else 0)
    return ranks


def expected_members(groups, rounds=24):
    def listed(group):
        is_run = group[-1] - group[0] == len(group) - 1
        return f"{group[0]}-{group[-1]}" if is_run else ",".join(map(str, group))

    return {(rank, listed(group)): rounds for group in groups for rank in group}


def test_the_table(job):
    load(job, [kernel(name, i + 1, 100 * i, 10) for i, name in enumerate(NAMES)])
    assert {e.name: e.operations[0]["kind"] if e.operations else None for e in stored(job)} == NAMES
    assert comm_microseconds(job) == [10 * sum(kind is not None for kind in NAMES.values())]


@pytest.mark.parametrize(
    "groups",
    [
        [[0, 1, 2, 3]],
        [[0, 1, 2, 3], [4, 5, 6, 7]],
        [[0, 2, 4], [1, 3, 5]],
        [[0, 1], [2, 3], [4, 5], [6, 7]],
    ],
    ids=str,
)
@pytest.mark.parametrize("noise", [20, 900])
def test_groups_are_inferred_even_when_they_run_in_step(job, groups, noise):
    load(job, *in_groups(groups, noise=noise))
    assert matching(job) == (24 * len(groups), 0) and members(job) == expected_members(groups)
    assert {offset for offset, _ in clocks(job).values()} == {0}
    job.chakra()


@pytest.mark.parametrize("stall", [(0, 11), (1, 11), (2, 11), (3, 11), (3, 9), (1, 9), (3, 23)], ids=str)
def test_one_stall_tells_two_groups_apart_that_are_otherwise_alike(job, stall):
    groups = [[0, 1], [2, 3]]
    load(job, *in_groups(groups, noise=0, work=lambda *place: 5000 if place == stall else 500))
    assert matching(job) == (48, 0) and members(job) == expected_members(groups)


def test_a_group_whose_hosts_end_apart_stays_whole(job):
    groups = [[0, 1, 2, 3]]
    load(job, *in_groups(groups, lag=lambda rank, chance: chance.randint(0, 30) if rank > 1 else 0))
    assert matching(job) == (24, 0) and members(job) == expected_members(groups)


def test_ranks_that_never_meet_stay_unmatched(job):
    load(job, *in_groups([[0], [1]], noise=900))
    assert matching(job) == (0, 24) and comm_microseconds(job) == [24 * 200] * 2


def test_a_lost_kernel_costs_one_match(job):
    ranks = in_groups([[0, 1], [2, 3]], noise=900)
    del ranks[1][4 * 9 + 3]
    load(job, *ranks)
    assert matching(job) == (47, 1)


def test_a_lost_kernel_does_not_take_its_rank_out_of_the_group(job):
    ranks = in_groups([[0, 1, 2, 3]])
    del ranks[2][4 * 9 + 3]
    load(job, *ranks)
    assert matching(job) == (23, 1) and {listed for _, listed in members(job)} == {"0-3"}


def test_they_align_the_clocks_within_a_group(job):
    shifts = [0, 7000, -2500, 40000]
    ranks = in_groups([[0, 1, 2, 3]], work=lambda rank, number: 2500 if rank == 2 else 500)
    load(job, *map(moved, ranks, shifts))
    assert [offset for offset, _ in clocks(job).values()] == [1000 * shift for shift in shifts]
    assert matching(job) == (24, 0) and job.stragglers()["findings"][0]["ranks"] == [2]


def test_names_that_the_user_adds(job):
    name = "void mine::exchange<4>(float*)"
    load(job, *in_groups([[0, 1]], name, noise=0, work=lambda rank, number: 500 + 1000 * rank))
    assert comm_microseconds(job) == [0, 0] and matching(job) == (0, 0)
    for patterns in ("mine::exchange", "other*,*exchange<4>*"):
        option = f"--comm-kernels '{patterns}'"
        assert comm_microseconds(job, option) == [24 * 1200, 24 * 200]
        verdict = job.stragglers(option)
        assert (verdict["matched"], verdict["unmatched"]) == (24, 0)
    job.tool(f"report trace.h5 -o report.html {option}")
    job.tool(f"diff trace.h5 trace.h5 {option}")
    assert "holds no pattern" in job.tool("summary trace.h5 --comm-kernels ,", status=2).stderr


def test_a_recorded_kernel_gains_its_operation(gpu):
    launches = "launch multimem_all_reduce_kernel 100 7 launch gemm 100 7"
    gpu.run(script(f"cuda {launches} call cuCtxSynchronize", "script"))
    kernels = [e for e in gpu.chrome().events if e.category == "kernel"]
    assert [e.args.get("operation") for e in kernels] == ["all_reduce", None] and matching(gpu) == (0, 1)


def call(name, start, group):
    """The operator around a launch at `start`."""
    return host("record_param_comms", start - 2, 9, "cpu_op", **collective(0, 0, 0, group, name=name)["args"])


def test_the_last_copy_of_a_call_without_a_kernel_is_its_collective(job):
    def copy(number, start):
        return [
            launch(number, start, 1, "cudaMemcpyAsync"),
            kernel(f"Memcpy {number}", number, 100 * number, 90, category="gpu_memcpy"),
        ]

    by_copies = [call("_allgather_base", 10, [0, 1]), *copy(1, 10), *copy(2, 12)]
    by_kernel = [
        call("all_gather", 30, [0, 1]),
        *copy(3, 30),
        launch(4, 33),
        kernel("ncclKernel", 4, 400, 90),
    ]
    load(job, *[by_copies + by_kernel + copy(5, 50)] * 2)
    assert [[e.name for e in endpoints] for endpoints in matches_of(stored(job))] == [
        ["Memcpy 2"] * 2,
        ["ncclKernel"] * 2,
    ]
    assert matching(job) == (2, 0)


@pytest.mark.parametrize("lost, shift", [(0, 0), (0, 30000), (1, 0)])
def test_a_late_rank_meets_broadcasts_that_are_over_without_steps(job, lost, shift):
    """There are more broadcasts than all-reduces, and they alone would move the late rank's clock."""
    ranks, begin = [[], []], 0
    for number in range(8):
        end = begin + 6000 + 130 * number**2
        for rank, events in enumerate(ranks):
            arrival = begin + 5000 * rank
            events += [collective(0, arrival + 100 * i, 40, [0, 1], name="broadcast") for i in range(3)]
            events.append(collective(0, arrival + 500, end - arrival - 500, [0, 1]))
        begin = end + 10
    load(job, ranks[0], moved(ranks[1][4 * lost :], shift))
    assert matching(job) == (32 - 4 * lost, 4 * lost) and clocks(job)[1][0] == 1000 * shift
    pairs = [endpoints for endpoints in matches_of(stored(job)) if len(endpoints) == 2]
    assert {(b.start - a.start) // 1000 - shift for a, b in pairs} == {5000}


@pytest.mark.parametrize("buffered", [False, True])
def test_titles_that_count_within_a_pair_name_no_peer(job, buffered):
    """Messages go from 0 to 2, and on to 1. A title only says which of the two is the higher rank."""
    ranks = [[], [], []]
    hops = [(0, "send 0->1", 0), (2, "recv 1<-0", 0), (2, "send 1->0", 1), (1, "recv 0<-1", 1)]
    for number in range(6):
        for rank, title, hop in hops:
            start, identity = 5000 * number + 2000 * hop, 2 * number + hop + 1
            length = 100 if buffered and "send" in title else 900
            ranks[rank] += [
                host(f"nccl:{title}", start, 8),
                launch(identity, start + 1),
                collective(identity, start + 10, length, [0, 1, 2], name=title[:4]),
            ]
    load(job, *ranks)
    peers = Counter((e.rank, e.args.get("peer")) for e in job.chrome().events if e.category == "kernel")
    if buffered:
        assert matching(job) == (0, 24) and {peer for _, peer in peers} == {None}
    else:
        assert matching(job) == (12, 0) and peers == dict.fromkeys([(0, 2), (2, 0), (2, 1), (1, 2)], 6)


def test_imported_gloo_with_several_groups(job):
    """Rows reduce-scatter two tensors on one thread, and columns all-reduce on another."""
    chance = random.Random(3)
    ranks = [[] for _ in range(4)]
    for number in range(10):
        for operator, thread, groups, parts in [
            ("c10d::reduce_scatter_tensor_coalesced_", 21, [[0, 1], [2, 3]], 2),
            ("c10d::allreduce_", 22, [[0, 2], [1, 3]], 1),
        ]:
            for group in groups:
                begin = 20000 * number + 10000 * (thread - 21) + chance.randint(0, 5000)
                for rank in group:
                    ranks[rank].append(host(operator, begin + 100 * rank, 20, "cpu_op"))
                    ranks[rank] += [
                        host("gloo:all_reduce", begin + 400 + 500 * part, 450, thread=thread)
                        for part in range(parts)
                    ]
    for rank, events in enumerate(ranks):
        config = [{"pg_name": "1", "ranks": [rank & 2, rank & 2 | 1]}]
        save(
            job,
            f"in/{rank}.json",
            events,
            distributedInfo={"rank": rank, "world_size": 4, "pg_config": config},
        )
    assert "inferred from their times" in run_import(job)
    assert matching(job) == (60, 0)
    assert {key: count for key, count in members(job).items() if key[0] == 3} == {
        (3, "2-3"): 20,
        (3, "1,3"): 20,
    }


def test_a_range_of_gloos_that_we_do_not_know_is_counted(job):
    load(job, [host("gloo:shuffle", 0, 100)], [host("gloo:shuffle", 500, 100), host("gloomy", 700, 9)])
    assert matching(job) == (0, 2)


def test_a_stored_range_of_gloos_gains_its_operation(job):
    job.run(script("push gloo:all_gather pop push gloomy pop", "script"))
    assert [e.args.get("operation") for e in job.chrome().own()] == ["all_gather", None]
    assert matching(job) == (0, 1)
