thresholds:
  transfer_ratio: 0.5
  step_ratio: 0.1
  large_step_ratio: 0.35
en:
  title: Collectives wait for other ranks
  explanation: Splits collectives into transfer and waiting. Waiting is a symptom, whose cause the diagnosis names.
  thresholds:
    transfer_ratio: It fires when transfer is less than this share of the collectives' time.
    step_ratio: Share of a step that exposed waiting may take.
    large_step_ratio: Below this share of a step, it is a minor finding.
  summaries:
    default: >-
      Collectives last {total_ns} a step but move data for about {transfer_ns}. The rest is waiting for other ranks.
  suggestions:
    late_rank: Fix what the diagnosis names, or else find the rank that arrives last.
zh:
  title: 集合通信在等待其他 rank
  explanation: 把集合通信分为传输和等待。等待只是症状，原因由诊断给出。
  thresholds:
    transfer_ratio: 传输占集合通信时间的比例低于该值时触发。
    step_ratio: 未掩盖的等待占 step 的比例上限。
    large_step_ratio: 低于 step 的该比例时归为次要发现。
  summaries:
    default: 集合通信每个 step 持续 {total_ns}，但传输数据只占约 {transfer_ns}，其余都在等待其他 rank。
  suggestions:
    late_rank: 处理诊断指出的原因；若没有，请找出最后到达的 rank。
