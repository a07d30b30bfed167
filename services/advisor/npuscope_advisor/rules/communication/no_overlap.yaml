thresholds:
  overlap_ratio: 0.1
  step_ratio: 0.1
  saving_ratio: 0.5
en:
  title: Communication does not overlap compute
  explanation: >-
    Counts only the time that collectives move data, as overlap cannot hide a wait for another rank, and leaves out
    groups that are known to be tensor-parallel or that have a slow link. All-to-all exchanges, as of tokens with
    their experts, are a finding of their own. The saving is a share of that time, and no more than the compute to hide it behind.
  thresholds:
    overlap_ratio: Overlap, as a share of transfer time, above which it stays silent.
    step_ratio: Share of a step that exposed transfers may take.
    saving_ratio: Share that is taken to be hideable.
  summaries:
    none: >-
      No communication overlaps compute. Collectives move data for {transfer_ns} a step while the cores stand still.
    default: >-
      Only {overlapped_ns} of {communication_ns} of communication overlaps compute. Collectives move data for
      {transfer_ns} a step while the cores stand still.
    exchanges: All-to-all exchanges move data for {transfer_ns} a step while the cores stand still.
  suggestions:
    gradients: >-
      If they carry gradients or weights, reduce those during the backward pass and prefetch sharded ones; in Megatron,
      --overlap-grad-reduce and --overlap-param-gather.
    asynchronous: Start your own collectives with async_op=True, and wait only where the result is needed.
    interleave: >-
      The next layer needs an exchange's result, so give the cores other work meanwhile: a shared expert, or another
      micro-batch.
    nearer: Keep each expert-parallel group within as few hosts as possible, as links between hosts are slower.
zh:
  title: 通信未与计算重叠
  explanation: 只统计集合通信真正传输数据的时间，因为重叠无法掩盖对其他 rank 的等待；已知的张量并行通信域和含慢链路的通信域不计。all-to-all 交换（如 token 与专家之间）单独成为一项发现。可节省的是该时间的一部分，且不超过可用于掩盖的计算时间。
  thresholds:
    overlap_ratio: 重叠时间占传输时间的比例超过该值则不触发。
    step_ratio: 未掩盖的传输占 step 的比例上限。
    saving_ratio: 假定可以掩盖的比例。
  summaries:
    none: 通信与计算完全没有重叠。每个 step 集合通信传输数据 {transfer_ns}，其间计算核闲置。
    default: >-
      {communication_ns} 的通信中只有 {overlapped_ns} 与计算重叠。每个 step 集合通信传输数据 {transfer_ns}，其间计算核闲置。
    exchanges: 每个 step all-to-all 交换传输数据 {transfer_ns}，其间计算核闲置。
  suggestions:
    gradients: 若传输的是梯度或权重，可在反向过程中规约梯度并预取分片权重；Megatron 中为 --overlap-grad-reduce 和 --overlap-param-gather。
    asynchronous: 自己发起的集合通信使用 async_op=True，到需要结果时再等待。
    interleave: 下一层需要交换的结果，因此应让计算核在此期间做别的工作：共享专家，或另一个 micro-batch。
    nearer: 尽量把每个专家并行通信域放在较少的主机内，因为主机之间的链路更慢。
