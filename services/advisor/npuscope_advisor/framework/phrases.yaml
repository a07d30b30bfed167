en:
  lacks: "It needs {what}. {how}"
  partly_lacks: "Part of it needs {what}. {how}"
  crashed: "It crashed, so its silence means nothing ({error})."
  not_loaded: "The plugin could not be loaded ({error})."
  absorbed: " A fix saves these ranks {saving_ns} a step but the job {gain_ns}, as they would spend the rest waiting for other ranks or for their hosts."
  amplified: " A fix saves these ranks {saving_ns} a step on average but the job {gain_ns}, as each step waits for the rank that is hit hardest, which saves {cost_ns}."
  in_pipeline: " The gain is an upper bound, as a pipeline hides some delays while it fills and drains."
  needs:
    breakdown:
      what: each step's compute, communication and idle time
      how: Profile with ProfilerActivity.NPU, and keep step_trace_time.csv or the kernels.
    host_trace:
      what: the host's calls
      how: Profile with ProfilerActivity.CPU, and keep the trace or the profiler's database.
    runtime_calls:
      what: the host's calls to the runtime
      how: Profile with profiler_level=Level1, and keep the trace or the profiler's database.
    timeline:
      what: the whole kernel timeline
      how: Profile with ProfilerActivity.NPU, and keep kernel_details.csv, the trace or the profiler's database.
    kernel_cores:
      what: each kernel's core type
      how: Profile with profiler_level=Level1, and keep kernel_details.csv or the profiler's database.
    kernel_types:
      what: kernel types
      how: Profile with profiler_level=Level1, and keep kernel_details.csv or the profiler's database.
    kernel_shapes:
      what: kernel types and shapes
      how: Profile with profiler_level=Level1, and keep kernel_details.csv or the profiler's database.
    kernel_pipes:
      what: pipe ratios
      how: Profile with profiler_level=Level1 and aic_metrics=PipeUtilization.
    packets:
      what: transfer sizes and times
      how: Profile with profiler_level=Level1, and keep communication.json or the trace.
    transfer_times:
      what: transfer times, or the ops of every rank of the job in the same steps
      how: Profile with profiler_level=Level1, or capture all ranks.
    memory:
      what: memory records
      how: Profile with profile_memory=True, and keep memory_record.csv or the profiler's database.
    allocator:
      what: the allocator's memory records
      how: Profile with profile_memory=True, and keep all of memory_record.csv or the profiler's database.
    environment:
      what: the job's environment variables
      how: Keep profiler_metadata.json, which recent torch_npu versions write.
    profiler_options:
      what: the profiler's options
      how: Keep profiler_info_N.json.
    steps_2:
      what: two steps or more
      how: Profile with schedule(active=2) or more.
    steps_3:
      what: three steps or more
      how: Profile with schedule(active=3) or more.
    steps_5:
      what: five steps or more
      how: Profile with schedule(active=5) or more.
zh:
  lacks: "需要{what}。{how}"
  partly_lacks: "其中一部分检查需要{what}。{how}"
  crashed: "该规则运行出错，没有结论不代表没有问题（{error}）。"
  not_loaded: "插件无法加载（{error}）。"
  absorbed: "修复后这些 rank 每个 step 可省 {saving_ns}，但整个作业只缩短 {gain_ns}，其余时间会变成等待其他 rank 或等待主机下发。"
  amplified: "修复后这些 rank 每个 step 平均可省 {saving_ns}，而整个作业可缩短 {gain_ns}，因为每个 step 都要等受影响最大的 rank，而它可省 {cost_ns}。"
  in_pipeline: "该收益是上限，因为流水线在填充和排空期间会掩盖一部分延迟。"
  needs:
    breakdown:
      what: 每个 step 的计算、通信和空闲时间
      how: 采集时加上 ProfilerActivity.NPU，并保留 step_trace_time.csv 或 kernel 数据。
    host_trace:
      what: 主机侧调用记录
      how: 采集时加上 ProfilerActivity.CPU，并保留 trace 文件或 profiler 数据库。
    runtime_calls:
      what: 主机对运行时的调用记录
      how: 采集时设置 profiler_level=Level1，并保留 trace 文件或 profiler 数据库。
    timeline:
      what: 完整的 kernel 时间线
      how: 采集时加上 ProfilerActivity.NPU，并保留 kernel_details.csv、trace 文件或 profiler 数据库。
    kernel_cores:
      what: 各 kernel 的核类型
      how: 采集时设置 profiler_level=Level1，并保留 kernel_details.csv 或 profiler 数据库。
    kernel_types:
      what: 算子类型
      how: 采集时设置 profiler_level=Level1，并保留 kernel_details.csv 或 profiler 数据库。
    kernel_shapes:
      what: 算子类型和 shape
      how: 采集时设置 profiler_level=Level1，并保留 kernel_details.csv 或 profiler 数据库。
    kernel_pipes:
      what: 流水线占比
      how: 采集时设置 profiler_level=Level1 和 aic_metrics=PipeUtilization。
    packets:
      what: 传输的大小和耗时
      how: 采集时设置 profiler_level=Level1，并保留 communication.json 或 trace 文件。
    transfer_times:
      what: 传输耗时，或作业全部 rank 的数据
      how: 采集时设置 profiler_level=Level1，或采集全部 rank。
    memory:
      what: 内存记录
      how: 采集时设置 profile_memory=True，并保留 memory_record.csv 或 profiler 数据库。
    allocator:
      what: 分配器的内存记录
      how: 采集时设置 profile_memory=True，并保留完整的 memory_record.csv 或 profiler 数据库。
    environment:
      what: 作业的环境变量
      how: 保留较新版本 torch_npu 生成的 profiler_metadata.json。
    profiler_options:
      what: 采集选项
      how: 保留 profiler_info_N.json。
    steps_2:
      what: 至少两个 step
      how: 采集时设置 schedule(active=2) 或更多。
    steps_3:
      what: 至少三个 step
      how: 采集时设置 schedule(active=3) 或更多。
    steps_5:
      what: 至少五个 step
      how: 采集时设置 schedule(active=5) 或更多。
