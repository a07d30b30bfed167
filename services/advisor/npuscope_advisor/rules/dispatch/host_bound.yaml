thresholds:
  step_ratio: 0.1
en:
  title: The host cannot keep the device busy
  explanation: >-
    Fires when gaps of under 5 ms between kernels take much of a step. A gap before a kernel that was already queued
    does not count. The saving is their sum, an upper bound that the other dispatch and fusion rules each claim a part of.
  thresholds:
    step_ratio: Share of a step that short gaps may take.
  summaries:
    default: >-
      A device is idle for up to {idle_ns} a step, in some {gap_count} short gaps between kernels, as it waits for the host's
      next launch.
  suggestions:
    larger: Give each launch more work, with a larger micro-batch, fused ops or a compiled graph.
    cores: Bind each rank to cores of its own on the device's NUMA node.
    ascend_queue: Try TASK_QUEUE_ENABLE=2, which moves more of each launch to a second thread but needs more memory.
    ascend_aclnn_cache: If shapes vary widely, set ACLNN_CACHE_LIMIT=100000 to cache more launches.
    ascend_shape_cache: Set HOST_CACHE_CAPACITY=20 to cache the launch data of frequent dynamic shapes.
zh:
  title: 主机下发跟不上设备
  explanation: kernel 之间短于 5 ms 的空闲占 step 较多时触发；下一个 kernel 已在队列中的空闲不计在内。可节省的时间是其总和，这是上限，其他下发类和融合类规则的收益都包含在内。
  thresholds:
    step_ratio: 短空闲占 step 的比例上限。
  summaries:
    default: 设备每个 step 空闲最多 {idle_ns}，分散在 kernel 之间约 {gap_count} 个短间隙里，都在等主机下发。
  suggestions:
    larger: 用更大的 micro-batch、融合算子或图编译，让每次下发承担更多计算。
    cores: 把每个 rank 绑定到设备所在 NUMA 节点的独立核上。
    ascend_queue: 尝试 TASK_QUEUE_ENABLE=2，把更多下发工作交给第二个线程，但会增加内存峰值。
    ascend_aclnn_cache: 若 shape 种类很多，设置 ACLNN_CACHE_LIMIT=100000 以缓存更多下发信息。
    ascend_shape_cache: 设置 HOST_CACHE_CAPACITY=20，缓存常见动态 shape 的下发数据。
