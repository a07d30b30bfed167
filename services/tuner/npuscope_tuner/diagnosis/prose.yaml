# Causes
slow_compute:
  en: "the same kernels take {excess:.0%} longer on {ranks}: {observed_ns} of compute per step against {expected_ns}."
  zh: "相同的算子在 {ranks} 上慢 {excess:.0%}：每步计算 {observed_ns}，正常应为 {expected_ns}。"
dataloader:
  en: "data loading leaves {ranks} idle for {observed_ns} per step, against {expected_ns} elsewhere."
  zh: "数据加载使 {ranks} 每步空闲 {observed_ns}，其他 rank 为 {expected_ns}。"
gc:
  en: "Python's garbage collection leaves {ranks} idle for {observed_ns} per step, against {expected_ns} elsewhere."
  zh: "Python 垃圾回收使 {ranks} 每步空闲 {observed_ns}，其他 rank 为 {expected_ns}。"
host:
  en: "the host leaves {ranks} idle for {observed_ns} per step, against {expected_ns} on like ranks."
  zh: "Host 侧使 {ranks} 每步空闲 {observed_ns}，同类 rank 为 {expected_ns}。"
slow_link:
  en: "the {transport} link between {ranks} carries {speed:.3g} GB/s, where like links carry {usual_speed:.3g}."
  zh: "{ranks} 之间的 {transport} 链路带宽为 {speed:.3g} GB/s，同类链路为 {usual_speed:.3g} GB/s。"
slow_links:
  en: "{count} links among {ranks} carry as little as {speed:.3g} GB/s, where like links carry {usual_speed:.3g}."
  zh: "{ranks} 之间的 {count} 条链路带宽低至 {speed:.3g} GB/s，同类链路为 {usual_speed:.3g} GB/s。"
slow_port:
  en: "{count} links that end at {ranks} carry as little as {speed:.3g} GB/s, where like links carry {usual_speed:.3g}."
  zh: "连接 {ranks} 的 {count} 条链路带宽低至 {speed:.3g} GB/s，同类链路为 {usual_speed:.3g} GB/s。"
slow_network:
  en: "the network of one host is slow: {count} {transport} links of {ranks} carry as little as {speed:.3g} GB/s, where
    like links carry {usual_speed:.3g}."
  zh: "一台主机的网络变慢：{ranks} 的 {count} 条 {transport} 链路带宽低至 {speed:.3g} GB/s，同类链路为 {usual_speed:.3g} GB/s。"
unlogged_link:
  en: "transfers take {observed_ns} per step on {ranks}, against {expected_ns} elsewhere. That points to a slow link
    between the two."
  zh: "{ranks} 上的传输每步耗时 {observed_ns}，其他位置为 {expected_ns}。这表明两者之间的链路较慢。"
unlogged_port:
  en: "transfers to and from {ranks} take {observed_ns} per step, against {expected_ns} elsewhere. That points to a slow
    port or network there."
  zh: "进出 {ranks} 的传输每步耗时 {observed_ns}，其他位置为 {expected_ns}。这表明那里的端口或网络较慢。"
slow_group:
  en: "transfers take {observed_ns} per step in the groups of {ranks}, against {expected_ns} in like groups. That points
    to a slow link there; these captures cannot say which."
  zh: "{ranks} 所在通信域的传输每步耗时 {observed_ns}，同类通信域为 {expected_ns}。这表明其中有慢链路，但现有数据无法确定是哪一条。"
hot_experts:
  en: "the experts on {ranks} have {load:.1f} times their share of the work."
  zh: "{ranks} 上的专家承担的工作量是平均值的 {load:.1f} 倍。"
shifting_experts:
  en: "tokens are routed unevenly, and the busiest rank changes: its experts have {load:.1f} times their share of the
    work. No one device is at fault."
  zh: "token 路由不均，且最忙的 rank 不固定：它的专家承担的工作量是平均值的 {load:.1f} 倍。这不是某个设备的问题。"
on_host:
  en: "all of them are on host {host}."
  zh: "它们都在主机 {host} 上。"
numbered_stage:
  en: "pipeline stage {stages} ({ranks}) computes {observed_ns} per step against {expected_ns} on the other stages."
  zh: "流水线 stage {stages}（{ranks}）每步计算 {observed_ns}，其他 stage 为 {expected_ns}。"
stage:
  en: "the pipeline stage on {ranks} computes {observed_ns} per step against {expected_ns} on the other stages."
  zh: "{ranks} 所在的流水线 stage 每步计算 {observed_ns}，其他 stage 为 {expected_ns}。"
steady_workload:
  en: "more work falls to {ranks}: {observed_ns} of compute per step against a mean of {expected_ns}."
  zh: "{ranks} 分到的工作量更大：每步计算 {observed_ns}，平均为 {expected_ns}。"
shifting_workload:
  en: "work is uneven, and the busiest rank changes from step to step: it computes {observed_ns} against a mean of
    {expected_ns}. No one device is at fault."
  zh: "工作量不均，且最忙的 rank 每步不同：它计算 {observed_ns}，平均为 {expected_ns}。这不是某个设备的问题。"
late_rank:
  en: "{ranks}, which was not captured, holds the job up: {waiting_ranks} waited {wait_range_ns} per step for it."
  zh: "未被采集的 {ranks} 拖慢了作业：{waiting_ranks} 每步为此等待 {wait_range_ns}。"
late_ranks:
  en: "{ranks}, which were not captured, hold the job up: {waiting_ranks} waited {wait_range_ns} per step for them."
  zh: "未被采集的 {ranks} 拖慢了作业：{waiting_ranks} 每步为此等待 {wait_range_ns}。"
late_or_link:
  en: "the job is held up at {ranks}, of which there is no capture: {waiting_ranks} lost {wait_range_ns} per step in ops
    there. That points to a late rank, but links were not recorded, and a slow one would look the same."
  zh: "作业受阻于未被采集的 {ranks}：{waiting_ranks} 每步在与它的通信中损失 {wait_range_ns}。这表明后者迟到；但没有记录链路流量，慢链路也会有同样的表现。"
unnamed_rank:
  en: "communication goes on for {observed_ns} per step longer than it should after every captured rank has arrived.
    That points to a late rank or a slow link that was not captured; these captures cannot say which."
  zh: "所有已采集的 rank 到达之后，通信每步仍多耗时 {observed_ns}。这表明有未采集的 rank 迟到，或有未采集的链路过慢，但现有数据无法确定是哪一个。"
gain:
  en: "fixing this would win {gain_ns} per step: {share:.0%} of the {step_ns} from one step's start to the next."
  zh: "解决此问题每步可节省 {gain_ns}，占相邻两步开始间隔 {step_ns} 的 {share:.0%}。"
gain_of_capture:
  en: "without step markers the capture counts as one step. Fixing this would win {gain_ns} of the capture's {step_ns}
    ({share:.0%})."
  zh: "没有 step 标记，整段采集按一步计。解决此问题可在整段 {step_ns} 的采集中节省 {gain_ns}（{share:.0%}）。"

# Evidence
masked:
  en: "another cause hides some or all of this one: once the others are fixed, it costs {cost_ns} per step."
  zh: "此问题被其他原因部分或全部掩盖：其他原因解决后，它每步造成 {cost_ns} 的损失。"
same_shapes:
  en: "only kernels with the same name and shapes on other ranks were compared, so extra work does not explain it."
  zh: "只比较了其他 rank 上名称和 shape 都相同的算子，因此不能用工作量更大来解释。"
same_samples:
  en: "shapes were not captured, but extra work does not explain it: ranks with the same samples are quicker, or the
    optimizer's kernels are slow too."
  zh: "没有采集 shape，但不能用工作量更大来解释：处理相同样本的 rank 更快，或者优化器算子也同样变慢。"
passing:
  en: "it is slow in {count} of {total} steps, by up to {excess:.0%}, as when a device is throttled."
  zh: "它在 {total} 步中的 {count} 步变慢，最多慢 {excess:.0%}，符合设备降频的特征。"
costs_little:
  en: "other time hides most of it today, but a device this slow is faulty."
  zh: "目前它的影响大多被其他耗时掩盖，但慢到这种程度的设备存在故障。"
only_experts:
  en: "the experts' kernels stand out and the others do not, so the device is not at fault."
  zh: "只有专家算子明显变长，其他算子正常，因此不是设备的问题。"
no_link_records:
  en: "the transfers themselves were not recorded. Capture at Level1 to measure the link before you replace hardware."
  zh: "没有记录传输本身。更换硬件之前，请用 Level1 采集以测量该链路。"
no_shapes:
  en: "shapes were not captured, so a slow device and extra work look alike. Capture at Level1 before you drain a node."
  zh: "没有采集 shape，无法确切区分设备慢与工作量大。隔离节点前请先用 Level1 采集。"
shapes_differ:
  en: "ranks of one stage run kernels of different shapes or numbers in the same step."
  zh: "同一 stage 的各 rank 在同一步中运行的算子 shape 或数量不同。"
dimension:
  en: "kernels with a dimension of {dimension:,} account for {gap_ns} of that gap."
  zh: "含有维度 {dimension:,} 的算子占该差距中的 {gap_ns}。"
stage_same_work:
  en: "the stage runs the same kernels as the others, only slower: check its devices before you move layers."
  zh: "该 stage 运行的算子与其他 stage 相同，只是更慢：调整层划分之前请先检查其设备。"
worst_stall:
  en: "the longest one lasts {longest_ns}, on rank {rank} in step {step}."
  zh: "最长的一次耗时 {longest_ns}，出现在 rank {rank} 的第 {step} 步。"
one_gap:
  en: "most of it comes in single gaps, of up to {longest_ns}, before {op_type} ops."
  zh: "大部分来自 {op_type} 之前的单次停顿，最长 {longest_ns}。"
many_gaps:
  en: "it is spread over the step, as when the host launches kernels too slowly."
  zh: "空闲分散在整步之中，符合 Host 下发算子过慢的特征。"
slow_launches:
  en: "for the same launches, its host works up to {slowness:.1f} times as long as the others."
  zh: "相同的下发耗时最多是其他 rank 的 {slowness:.1f} 倍。"
no_host_spans:
  en: "there is no host trace for it, so this may be data loading or garbage collection."
  zh: "缺少 Host 侧 trace，因此也可能是数据加载或垃圾回收。"
other_ends:
  en: "the links' other ends, {ranks}, are not at fault."
  zh: "这些链路的对端（{ranks}）没有问题。"
last_seen:
  en: "the waits lead to {ranks}, and no further: the captures do not show whom that in turn waits for."
  zh: "等待可以追溯到 {ranks}，但无法继续追溯：现有数据看不到它又在等待谁。"
next_late:
  en: "rank {rank}, not captured either, is {delay_ns} late too, which limits the gain."
  zh: "同样未被采集的 rank {rank} 也迟到 {delay_ns}，这限制了收益。"

# The verdict
balanced:
  en: "no rank holds the others up."
  zh: "没有 rank 拖慢其他 rank。"
even_ranks:
  en: "no rank computes or idles longer than the others."
  zh: "没有哪个 rank 的计算或空闲时间比其他 rank 更长。"
none_found:
  en: "no cause was found among the ranks that could be checked."
  zh: "在能够检查的 rank 中没有发现原因。"
arriving:
  en: "the run's captures are still arriving ({count} so far), so there is no verdict yet. Ask again soon."
  zh: "该 run 的采集数据仍在到达（目前 {count} 份），因此暂无结论。请稍后再查询。"
not_compared:
  en: "the ranks could not be compared, so nothing is known about stragglers."
  zh: "无法比较各 rank，因此不知道是否存在慢卡。"
single_rank:
  en: "this is one rank, so there are no others to compare it with."
  zh: "只有一个 rank，没有可比较的对象。"
partial:
  en: "this covers {count} of {size} ranks."
  zh: "本报告覆盖 {size} 个 rank 中的 {count} 个。"
partial_of_more:
  en: "this covers {count} of {size} ranks or more."
  zh: "本报告覆盖至少 {size} 个 rank 中的 {count} 个。"
unknown_size:
  en: "this covers {ranks}; the job's size is unknown."
  zh: "本报告覆盖 {ranks}；作业规模未知。"
links_unchecked:
  en: "links were not checked, as their traffic was not recorded."
  zh: "没有记录链路流量，因此未检查链路。"
damaged:
  en: "input is damaged or incomplete for {ranks}, so a fault there may have gone unseen."
  zh: "{ranks} 的输入损坏或不完整，那里的问题可能未被发现。"

# Checks that could not run
skip_stragglers:
  en: "no communication op is shared by two captured ranks. Capture every rank of the job in the same steps."
  zh: "没有任何通信算子同时出现在两个已采集的 rank 上。请在相同的 step 采集作业的所有 rank。"
skip_crashed:
  en: "the diagnosis crashed, so its silence means nothing ({error})."
  zh: "诊断过程崩溃，因此没有结论不代表没有问题（{error}）。"
skip_missing:
  en: "not captured, so seen only where a captured rank waits for them. Capture every rank."
  zh: "这些 rank 未被采集，只有当已采集的 rank 等待它们时才能被发现。请采集所有 rank。"
skip_no_ops:
  en: "no communication ops were read for these ranks, so it is unknown when they arrived."
  zh: "没有读到这些 rank 的通信算子，无法知道它们何时到达。"
skip_mismatched:
  en: "the ops of {ranks} do not end together with the like-named ops of the others, so they may be from another job or
    step. Keep one job in a folder, and start the profiler in the same step on all ranks."
  zh: "{ranks} 的通信算子与其他 rank 上的同名算子不同时结束，可能来自另一个作业或另一步。请每个目录只放一个作业，并在所有 rank 的同一步启动 profiler。"
skip_unpaired:
  en: "{share:.0%} of the point-to-point ops could not be paired, so gains across stages are rough. Capture every
    rank at Level1."
  zh: "{share:.0%} 的点对点算子无法配对，跨 stage 的收益只是粗略估计。请用 Level1 采集所有 rank。"
skip_compute:
  en: "their compute time is unknown. Capture with NPU activity on, and keep kernel_details.csv."
  zh: "它们的计算时间未知。请开启 NPU 采集，并保留 kernel_details.csv。"
skip_timeline:
  en: "they have no whole kernel timeline, so only their step totals were compared. Keep kernel_details.csv."
  zh: "它们没有完整的算子时间线，只比较了每步的总量。请保留 kernel_details.csv。"
skip_host:
  en: "without a host trace, data loading and garbage collection cannot be told from other idle time. Capture with CPU
    activity on, and keep trace_view.json."
  zh: "没有 Host 侧 trace，无法把数据加载和垃圾回收同其他空闲区分开。请开启 CPU 采集，并保留 trace_view.json。"
skip_links:
  en: "no link traffic was recorded. On Ascend, capture with profiler_level=Level1."
  zh: "没有记录链路流量。在昇腾上请使用 profiler_level=Level1 采集。"
late_start:
  en: "{ranks} began the first step up to {lateness_ns} after the others, for a reason from before the capture. Capture
    more steps."
  zh: "{ranks} 开始第一步的时间比其他 rank 最多晚 {lateness_ns}，原因发生在采集之前。请采集更多的 step。"
skip_lone_links:
  en: "a busy link of {ranks} has no like link to be compared with. `npuscope show links` gives its speed."
  zh: "{ranks} 之间有繁忙链路，但没有同类链路可供比较。可用 `npuscope show links` 查看其带宽。"
skip_stalled:
  en: "a single transfer between {ranks} took {excess_ns} too long. The link is quick otherwise; capture more steps to see
    whether it recurs."
  zh: "{ranks} 之间有一次传输多耗时 {excess_ns}，该链路其余时间正常。请采集更多的 step，确认是否重复出现。"
skip_unmatched:
  en: "{share:.0%} of the collectives could not be matched across ranks, as the captures hold different numbers of them."
  zh: "各 rank 采集到的集合通信数量不同，{share:.0%} 的集合通信无法跨 rank 对应。"
skip_window:
  en: "the ranks were captured over different windows, so only the {share:.0%} of the ops that they share were compared."
  zh: "各 rank 的采集窗口不同，只比较了共同窗口内 {share:.0%} 的通信算子。"
skip_old_capture:
  en: "an older version stored them, so waits inside fused kernels count as compute, and attention and experts cannot be
    told from other kernels. Analyse the captures again."
  zh: "它们由旧版本存储：融合算子内的等待被算作计算，也无法区分 attention、专家算子与其他算子。请重新分析这些采集。"
skip_steps:
  en: "the ranks were captured in different steps, so only {count} of {total} steps were compared."
  zh: "各 rank 采集的 step 不同，只比较了 {total} 步中的 {count} 步。"
skip_short:
  en: "some of the compared steps are missing for {ranks}, so a fault there may have gone unseen."
  zh: "{ranks} 缺少部分参与比较的 step，那里的问题可能未被发现。"
skip_replay:
  en: "the replay is {error:.0%} off the measured time, so take the recoverable times as rough."
  zh: "重放结果与实测相差 {error:.0%}，可节省时间仅供参考。"

suggestions:
  # In place of the next one, where the host is the device.
  SLOW_COMPUTE_ON_CPUS:
    en:
      - Look for work that only these ranks do, and for other processes on their cores.
    zh:
      - 查找只有这些 rank 才做的工作，以及占用其 CPU 核的其他进程。
  CAUSE_KIND_SLOW_COMPUTE:
    en:
      - Look at the device's clock, temperature and error counters, and at what else runs on it.
      - Confirm with `npuscope check --suspects` before you drain the node.
    zh:
      - 检查该设备的频率、温度、错误计数，以及是否有其他任务占用。
      - 隔离节点之前，先用 `npuscope check --suspects` 确认。
  CAUSE_KIND_DATALOADER:
    en:
      - Check this host's path to the data, and whether its shard holds larger or slower samples.
      - Raise `num_workers`, so that the next batch is ready before the step needs it.
    zh:
      - 检查该主机访问数据的路径，以及它的数据分片是否更大或更慢。
      - 增大 `num_workers`，让下一批数据提前就绪。
  CAUSE_KIND_GC:
    en:
      - Call `gc.disable()`, and `gc.collect()` on every rank in the same step, so that the pauses coincide.
    zh:
      - 调用 `gc.disable()`，并让所有 rank 在同一步调用 `gc.collect()`，使停顿同时发生。
  CAUSE_KIND_HOST:
    en:
      - Look for work that only these ranks do, such as logging, evaluation or saving checkpoints.
      - Check the host for CPU contention, and bind each rank to cores near its device.
    zh:
      - 查找只有这些 rank 才做的工作，例如日志、评估或保存 checkpoint。
      - 检查主机的 CPU 争用，并把每个 rank 绑定到靠近其设备的核上。
  CAUSE_KIND_SLOW_LINK:
    en:
      - Read the error and retry counters at both ends, and for RDMA the switch port's too.
      - See whether other traffic shares the link before you replace hardware.
    zh:
      - 查看两端的错误和重传计数；RDMA 链路还要查看交换机端口。
      - 更换硬件之前，先确认是否有其他流量占用该链路。
  CAUSE_KIND_STAGE_IMBALANCE:
    en:
      - Shrink the stage's extra work, such as the output head and loss, or move layers off it. Moving layers wins less
        than the figure given, as the other stages take them on.
    zh:
      - 减少该 stage 的额外工作（如输出层和 loss），或把部分层移到其他 stage。移动层的收益会小于上述数值，因为其他 stage 要接手这些层。
  CAUSE_KIND_WORKLOAD_IMBALANCE:
    en:
      - Give each replica equal work in each step, by bucketing or packing sequences by length.
      - With a mixture of experts, check how evenly tokens are routed.
    zh:
      - 按长度分桶或打包序列，使各副本每步的工作量相当。
      - 若是 MoE 模型，请检查 token 路由是否均衡。
  CAUSE_KIND_UNPROFILED_RANK:
    en:
      - Capture every rank at Level1, to see why it is late. It may itself be waiting for another.
      - Leave the ranks that waited alone; they are not at fault.
    zh:
      - 用 Level1 采集所有 rank，查明它迟到的原因；它自己也可能在等待别的 rank。
      - 不要处理那些等待的 rank，问题不在它们。
