thresholds:
  step_ratio: 0.25
  saving_ratio: 0.5
en:
  title: Tensor parallelism moves much data
  explanation: >-
    Counts the time that groups known to be tensor-parallel move data while nothing computes, and not their waits for
    a late rank. The saving is a share of that time.
  thresholds:
    step_ratio: Share of a step that those transfers may take. Tensor parallelism always costs some.
    saving_ratio: Share that is taken to be avoidable.
  summaries:
    default: "{op_count} tensor-parallel collectives a step move data for {transfer_ns} while the cores stand still."
  suggestions:
    smaller: If memory allows, use a smaller tensor-parallel size, and keep each group inside one host.
    ascend_fuse: >-
      Fuse each collective with its matmul, so that one tile travels while the next is computed; in MindSpeed,
      --use-ascend-mc2 with --sequence-parallel.
zh:
  title: 张量并行传输的数据多
  explanation: 统计已知的张量并行通信域在没有计算时传输数据的时间，不含对慢 rank 的等待。可节省的是该时间的一部分。
  thresholds:
    step_ratio: 这些传输占 step 的比例上限。
    saving_ratio: 假定可以避免的比例。
  summaries:
    default: 每个 step 有 {op_count} 次张量并行集合通信，传输数据 {transfer_ns}，其间计算核闲置。
  suggestions:
    smaller: 显存允许时减小张量并行度，并让每个通信域位于同一台主机内。
    ascend_fuse: 把集合通信与矩阵乘融合，使一个分块传输时计算下一个；MindSpeed 中为 --use-ascend-mc2 加 --sequence-parallel。
