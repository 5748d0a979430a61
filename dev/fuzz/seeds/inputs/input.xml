<metric range="3:9" gpu_index=0,2 kernel="a,b"></metric>
<metric name=SQ_WAVES,GPUBusy></metric>
