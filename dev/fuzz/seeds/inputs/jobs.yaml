jobs:
  - pmc: [SQ_WAVES, GRBM_COUNT:device=1]
    kernel_include_regex: ".*_kernel"
    kernel_iteration_range: ["[1-2]", 5]
  - pmc_groups:
    - [SQ_INSTS]
