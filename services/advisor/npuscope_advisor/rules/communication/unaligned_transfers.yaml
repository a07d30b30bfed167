thresholds:
  slowdown_ratio: 0.1
  step_ratio: 0.01
en:
  title: Unaligned transfers
  explanation: >-
    Fires on transfers within a host that are no multiple of 512 bytes, unless aligned ones of like size are as slow.
    Those are the rank's own or, if it has none, any rank's over the same kind of link.
    The saving is the exposed time beyond those; without any to compare, none is claimed.
  thresholds:
    slowdown_ratio: Share of their speed that unaligned transfers may lose.
    step_ratio: Share of a step from which they are reported.
  summaries:
    default: >-
      {transfer_count} transfers a step are no multiple of 512 bytes, and run at {unaligned_gb_per_s} GB/s.
  suggestions:
    pad: Pad the tensor or bucket so that each rank's share is a multiple of 512 bytes.
zh:
  title: 传输未按字节对齐
  explanation: 机内传输大小不是 512 字节的整数倍时触发，除非大小相近的对齐传输同样慢。对比对象是本 rank 的对齐传输，没有时取其他 rank 在同类链路上的。可节省的是比对齐传输多出的未掩盖时间；没有可比对象时不估计收益。
  thresholds:
    slowdown_ratio: 未对齐传输允许的降速比例。
    step_ratio: 占 step 的比例超过该值才报告。
  summaries:
    default: 每个 step 有 {transfer_count} 次传输不是 512 字节的整数倍，速率为 {unaligned_gb_per_s} GB/s。
  suggestions:
    pad: 补齐张量或梯度桶，使每个 rank 的分片是 512 字节的整数倍。
