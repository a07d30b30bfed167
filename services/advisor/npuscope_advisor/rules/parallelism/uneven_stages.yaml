thresholds:
  excess_ratio: 0.2
en:
  title: Uneven pipeline stages
  explanation: >-
    Compares the stages of a graph-mode capture that has only a step trace; with kernels, the diagnosis does that.
    Compute is the forward and backward passes less their communication. The saving is how far the longest stage is
    above the mean of the captured stages.
  thresholds:
    excess_ratio: How far the longest stage may be above the mean, as a share of it.
  summaries:
    default: >-
      The stage of these ranks computes {longest_ns} a step, and the lightest stage {shortest_ns}. The other stages wait
      for it. The gain is an upper bound, as even stages still have to fill and drain.
  suggestions:
    move: Move layers off this stage; in MindSpore, with each cell's pipeline_stage.
zh:
  title: 流水线各 stage 不均衡
  explanation: 对只有迭代轨迹的图模式采集比较各 stage；有 kernel 数据时由诊断完成。计算时间是前向和反向的时间减去其中的通信。可节省的是最长 stage 超出已采集各 stage 平均值的部分。
  thresholds:
    excess_ratio: 最长 stage 超出平均值的比例上限。
  summaries:
    default: 这些 rank 所在的 stage 每个 step 计算 {longest_ns}，最轻的 stage 只有 {shortest_ns}，其他 stage 都在等它。该收益是上限，因为均衡后流水线仍需填充和排空。
  suggestions:
    move: 把部分层移出该 stage；MindSpore 中通过各 Cell 的 pipeline_stage 设置。
