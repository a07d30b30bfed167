thresholds:
  step_ratio: 0.1
en:
  title: The pipeline is slow to fill and drain
  explanation: >-
    The slowest stage stands still for one forward and backward pass of each other stage. The saving is all of that
    time, but no more than any rank waits; the summary says how much of it two remedies win. The number of micro-batches
    comes from the number of sends and receives in a 1F1B schedule. Two interleaved stages count each chunk as one.
  thresholds:
    step_ratio: Share of a step that filling and draining may take.
  needs:
    schedule:
      what: the sends and receives of a 1F1B pipeline, with each rank's stage
      how: Capture whole steps on a rank of every stage. Other schedules are not priced.
  summaries:
    default: >-
      Filling and draining {stage_count} stages takes {bubble_ns} a step ({bubble_ratio}), at a micro-batch count of
      {micro_batch_count}. For the same samples, {more_count} micro-batches would win {more_gain_ns} of that, and
      interleaving {chunk_count} chunks on each stage {interleaved_gain_ns}.
  suggestions:
    more: >-
      Give each step more micro-batches, by making them smaller or the global batch larger; in Megatron,
      --micro-batch-size and --global-batch-size.
    interleave: >-
      Interleave the stages, which adds transfers and needs at least as many micro-batches as stages; in Megatron,
      --num-layers-per-virtual-pipeline-stage.
    fewer_stages: If memory allows, use fewer stages.
zh:
  title: 流水线填充和排空耗时长
  explanation: >-
    最慢的 stage 要空等其他每个 stage 各一次前向和反向。可节省的是这部分全部时间，但不超过任一 rank 的等待时间；摘要给出两种办法各能省下多少。micro-batch 数由 1F1B 调度的收发次数推出；两个 stage 交错调度时，每个分块各算一个。
  thresholds:
    step_ratio: 填充和排空占 step 的比例上限。
  needs:
    schedule:
      what: 1F1B 流水线的收发记录以及各 rank 所在的 stage
      how: 在每个 stage 至少一个 rank 上采集完整的 step。其他调度方式不作估算。
  summaries:
    default: >-
      micro-batch 数为 {micro_batch_count} 时，{stage_count} 个 stage 的填充和排空每个 step 耗时 {bubble_ns}（{bubble_ratio}）。处理同样多的样本，改用 {more_count} 个 micro-batch 可省 {more_gain_ns}，每个 stage 交错 {chunk_count} 个分块可省 {interleaved_gain_ns}。
  suggestions:
    more: 减小 micro-batch 或增大全局 batch，使每个 step 有更多 micro-batch；Megatron 中为 --micro-batch-size 和 --global-batch-size。
    interleave: 使用交错调度，这会增加传输，且 micro-batch 数不能少于 stage 数；Megatron 中为 --num-layers-per-virtual-pipeline-stage。
    fewer_stages: 显存允许时减少 stage 数。
