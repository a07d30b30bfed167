thresholds:
  step_ratio: 0.1
  saving_ratio: 0.5
en:
  title: Gradients are reduced after the backward pass
  explanation: >-
    For a graph-mode capture that has only a step trace; with kernels, no-overlap applies. The saving is a share of the
    collectives' time after the backward pass, on the rank where that is shortest.
  thresholds:
    step_ratio: Share of a step that those collectives may take.
    saving_ratio: Share that is taken to be hideable.
  summaries:
    default: Collectives run for {tail_ns} a step after the forward and backward passes, which take {passes_ns}.
  suggestions:
    buckets: >-
      Split the gradients so that most are reduced during the backward pass and the last bucket is small; in MindSpore,
      all_reduce_fusion_config.
zh:
  title: 梯度在反向结束后才规约
  explanation: 适用于只有迭代轨迹的图模式采集；有 kernel 数据时由 no-overlap 检查。可节省的是反向结束后集合通信时间的一部分，以该时间最短的 rank 为准。
  thresholds:
    step_ratio: 这些集合通信占 step 的比例上限。
    saving_ratio: 假定可以掩盖的比例。
  summaries:
    default: 前向和反向耗时 {passes_ns}，之后每个 step 还有 {tail_ns} 的集合通信。
  suggestions:
    buckets: 切分梯度，使大部分在反向过程中规约，且最后一个桶较小；MindSpore 中为 all_reduce_fusion_config。
